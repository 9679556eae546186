#pragma once

#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <string>
#include <vector>

#include "control.h"

#define EXPECT_OK(call) EXPECT_EQ(call, cudaSuccess)

namespace surefoot::simulator {

// Starts each test on device 0 with the default settings and no error.
class Simulated : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_TRUE(active()) << "run this with ctest, or preload libsurefoot_simulator.so";
    set_lazy(false);
    set_shuffle(0);
    set_race_check("");
    set_launches_run(true);
    stop_counting();
    cudaDeviceReset();
    cudaSetDevice(0);
  }

  void TearDown() override { EXPECT_OK(cudaPeekAtLastError()); }
};

template <class T>
class DeviceArray {
 public:
  explicit DeviceArray(size_t size) : size_(size) {
    EXPECT_OK(cudaMalloc(&data_, size * sizeof(T)));
  }
  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) {
    EXPECT_OK(cudaMemcpy(data_, values.data(), size_ * sizeof(T), cudaMemcpyDefault));
  }
  DeviceArray(size_t size, const T& value) : DeviceArray(std::vector<T>(size, value)) {}
  DeviceArray(const DeviceArray&) = delete;
  DeviceArray& operator=(const DeviceArray&) = delete;
  ~DeviceArray() { cudaFree(data_); }

  T* get() const { return data_; }

  std::vector<T> read() const {
    std::vector<T> values(size_);
    EXPECT_OK(cudaMemcpy(values.data(), data_, size_ * sizeof(T), cudaMemcpyDefault));
    return values;
  }

 private:
  T* data_ = nullptr;
  size_t size_;
};

// A stream that does not synchronize with the default one.
class SideStream {
 public:
  SideStream() { EXPECT_OK(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking)); }
  SideStream(const SideStream&) = delete;
  SideStream& operator=(const SideStream&) = delete;
  ~SideStream() { cudaStreamDestroy(stream_); }

  operator cudaStream_t() const { return stream_; }

  void wait_for(cudaStream_t other) const {
    cudaEvent_t event = nullptr;
    EXPECT_OK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
    EXPECT_OK(cudaEventRecord(event, other));
    EXPECT_OK(cudaStreamWaitEvent(stream_, event));
    EXPECT_OK(cudaEventDestroy(event));
  }

 private:
  cudaStream_t stream_ = nullptr;
};

// Expects `launch` to fail with `code` and to print each of `phrases`, and then clears the error.
template <class Launch>
void expect_failure(cudaError_t code, const std::vector<std::string>& phrases, Launch launch) {
  testing::internal::CaptureStderr();
  launch();
  cudaDeviceSynchronize();
  const std::string message = testing::internal::GetCapturedStderr();
  EXPECT_EQ(cudaGetLastError(), code) << message;
  for (const std::string& phrase : phrases) {
    EXPECT_NE(message.find(phrase), std::string::npos) << phrase << " is not in: " << message;
  }
  cudaDeviceReset();
}

}  // namespace surefoot::simulator
