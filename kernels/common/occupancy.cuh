#pragma once

#include "kernels/common/grid.h"

namespace surefoot::kernels {

// half_occupancy(), for a kernel that needs all of its 64 registers. From compute capability 10.0
// the same code needs more, so it gets 80. That is three eighths of a B200's warps, and still half
// of those of a device of capability 12.0.
constexpr int tight_half_occupancy(int threads) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 1000
  return 768 / threads;
#else
  return half_occupancy(threads);
#endif
}

}  // namespace surefoot::kernels
