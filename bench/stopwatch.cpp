#include "bench/stopwatch.h"

#include <ATen/ops/empty.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

namespace surefoot::bench {
namespace {

constexpr int kCallsInARow = 100;

}  // namespace

Stopwatch::Stopwatch() {
  int cache_bytes = 0;
  C10_CUDA_CHECK(
      cudaDeviceGetAttribute(&cache_bytes, cudaDevAttrL2CacheSize, c10::cuda::current_device()));
  evictor_ = at::empty({int64_t{2} * cache_bytes}, at::device(at::kCUDA).dtype(at::kByte));
  C10_CUDA_CHECK(cudaEventCreate(&start_));
  C10_CUDA_CHECK(cudaEventCreate(&stop_));
}

Stopwatch::~Stopwatch() {
  cudaEventDestroy(start_);
  cudaEventDestroy(stop_);
}

double Stopwatch::cold_seconds(const std::function<void()>& work) {
  C10_CUDA_CHECK(cudaMemsetAsync(evictor_.mutable_data_ptr(), 0, evictor_.nbytes(),
                                 c10::cuda::getCurrentCUDAStream()));
  return seconds(work, 1);
}

double Stopwatch::back_to_back_seconds(const std::function<void()>& work) {
  return seconds(work, kCallsInARow);
}

double Stopwatch::seconds(const std::function<void()>& work, int calls) {
  cudaStream_t stream = c10::cuda::getCurrentCUDAStream();
  C10_CUDA_CHECK(cudaEventRecord(start_, stream));
  for (int i = 0; i < calls; ++i) work();
  C10_CUDA_CHECK(cudaEventRecord(stop_, stream));
  C10_CUDA_CHECK(cudaEventSynchronize(stop_));
  float milliseconds = 0;
  C10_CUDA_CHECK(cudaEventElapsedTime(&milliseconds, start_, stop_));
  return milliseconds * 1e-3 / calls;
}

}  // namespace surefoot::bench
