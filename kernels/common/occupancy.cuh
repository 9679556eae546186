#pragma once

namespace surefoot::kernels {

// The second argument of __launch_bounds__ for a kernel that needs nearly all the registers that
// `blocks` leave it. From compute capability 10.0 the same code needs more, and would spill.
constexpr int resident_blocks([[maybe_unused]] int blocks, [[maybe_unused]] int on_blackwell) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 1000
  return on_blackwell;
#else
  return blocks;
#endif
}

}  // namespace surefoot::kernels
