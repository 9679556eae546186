#include "backend/core/call_device.h"

#include <ATen/EmptyTensor.h>
#include <c10/cuda/CUDACachingAllocator.h>

#include <array>
#include <mutex>

namespace surefoot::backend {
namespace {

int attribute(cudaDeviceAttr which, c10::DeviceIndex device) {
  int value = 0;
  C10_CUDA_CHECK(cudaDeviceGetAttribute(&value, which, device));
  return value;
}

// A newer runtime works on an older driver of its major version, which refuses larger launches.
int parameter_bytes() {
  constexpr int kFirstWithLargeParameters = 12010;  // R530
  int driver = 0;
  C10_CUDA_CHECK(cudaDriverGetVersion(&driver));
  return driver >= kFirstWithLargeParameters ? kernels::DeviceLimits{}.parameter_bytes : 4096;
}

}  // namespace

bool is_capturing(cudaStream_t stream) {
  // The default stream cannot be captured, and asking could create a context on an unused device.
  if (stream == nullptr) return false;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  C10_CUDA_CHECK(cudaStreamIsCapturing(stream, &status));
  return status != cudaStreamCaptureStatusNone;
}

CallDevice::CallDevice(c10::Device id) : id_(id) {
  if (is_cpu()) return;
  stream_ = c10::cuda::getCurrentCUDAStream(id.index());
  const c10::DeviceIndex outer = c10::cuda::ExchangeDevice(id.index());
  if (outer != id.index()) outer_ = outer;
}

CallDevice::~CallDevice() {
  if (outer_.has_value()) C10_CUDA_CHECK_WARN(c10::cuda::MaybeSetDevice(*outer_));
}

const kernels::DeviceLimits& CallDevice::limits() const {
  static std::array<std::once_flag, C10_COMPILE_TIME_MAX_GPUS> queried;
  static std::array<kernels::DeviceLimits, C10_COMPILE_TIME_MAX_GPUS> limits;
  const c10::DeviceIndex index = id_.index();
  std::call_once(queried.at(index), [index] {
    limits[index] = {attribute(cudaDevAttrMultiProcessorCount, index),
                     attribute(cudaDevAttrMaxThreadsPerMultiProcessor, index),
                     attribute(cudaDevAttrComputeCapabilityMajor, index),
                     attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin, index), parameter_bytes()};
  });
  return limits[index];
}

Tensor CallDevice::allocate(at::IntArrayRef sizes, at::ScalarType dtype,
                            at::IntArrayRef strides) const {
  c10::Allocator* allocator =
      is_cpu() ? c10::GetAllocator(c10::kCPU) : c10::cuda::CUDACachingAllocator::get();
  const c10::DispatchKeySet keys(is_cpu() ? c10::DispatchKey::CPU : c10::DispatchKey::CUDA);
  if (strides.empty()) return at::detail::empty_generic(sizes, allocator, keys, dtype, {});
  return at::detail::empty_strided_generic(sizes, strides, allocator, keys, dtype);
}

void* CallDevice::allocate_scratch(size_t bytes) {
  scratch_.push_back(c10::cuda::CUDACachingAllocator::get()->allocate(bytes));
  return scratch_.back().get();
}

void CallDevice::fill_bytes(void* address, int byte, int64_t count) const {
  if (count != 0) C10_CUDA_CHECK(cudaMemsetAsync(address, byte, count, stream_));
}

}  // namespace surefoot::backend
