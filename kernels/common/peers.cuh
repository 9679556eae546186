// Finds the lanes of a warp that have something in common. `match.any` does that too, but takes
// longer with each distinct value, and ids are mostly distinct.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

#include "kernels/common/grid.h"

namespace surefoot::kernels {

// The lanes that pass the same `word`, which is in shared memory and this warp's alone. Each flips
// its own bit there, so the word may start with any value, and loses it. The whole warp calls this.
__device__ __forceinline__ unsigned lanes_that_share(uint32_t& word) {
  const uint32_t before = word;
  __syncwarp();
  atomicXor(&word, 1U << threadIdx.x % kWarpSize);
  __syncwarp();
  return word ^ before;
}

}  // namespace surefoot::kernels
