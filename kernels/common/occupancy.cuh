#pragma once

namespace surefoot::kernels {

// The second argument of __launch_bounds__ for a kernel of 256 threads that needs nearly all the
// registers that `blocks` leave it. From compute capability 10.0 the same code needs more, and
// would spill. From 8.6 to 8.9, three blocks are already half of a multiprocessor's warps.
constexpr int resident_blocks([[maybe_unused]] int blocks, [[maybe_unused]] int on_blackwell) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 1000
  return on_blackwell;
#elif defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 860 && __CUDA_ARCH__ < 900
  return blocks < 3 ? blocks : 3;
#else
  return blocks;
#endif
}

}  // namespace surefoot::kernels
