// Lets one launch end with a step that needs every block's results.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace surefoot::kernels {

// Every thread of the grid arrives. In the block that is the last to do so, every block's stores
// are visible. `ballot` starts at 0, and wraps back to it.
__device__ __forceinline__ bool is_last_block(uint32_t* ballot) {
  __threadfence();
  __syncthreads();
  const bool is_last = threadIdx.x == 0 && atomicInc(ballot, gridDim.x - 1) == gridDim.x - 1;
  __threadfence();
  return __syncthreads_or(is_last) != 0;
}

}  // namespace surefoot::kernels
