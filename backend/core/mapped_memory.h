// Host memory that kernels write to, and that stays readable after the context has died.
#pragma once

#include <c10/cuda/CUDAException.h>
#include <cuda_runtime_api.h>

#include <algorithm>

namespace surefoot::backend {

// Zeroed. Every device reaches it at the same address.
template <class T>
T* allocate_mapped(size_t count) {
  void* memory = nullptr;
  const size_t bytes = count * sizeof(T);
  C10_CUDA_CHECK(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped | cudaHostAllocPortable));
  T* items = static_cast<T*>(memory);
  std::fill_n(items, count, T{});
  return items;
}

}  // namespace surefoot::backend
