#include "kernels/faults/mark.h"

namespace surefoot::kernels {
namespace {

// The end of a kernel flushes its stores, before the stream's next kernel starts.
__global__ __launch_bounds__(1) void mark(volatile uint64_t* word, uint64_t value) {
  *word = value;
}

}  // namespace

cudaError_t set_mark(uint64_t* word, uint64_t value, cudaStream_t stream) {
  void* arguments[] = {static_cast<void*>(&word), &value};
  return cudaLaunchKernel(mark, 1, 1, arguments, 0, stream);
}

}  // namespace surefoot::kernels
