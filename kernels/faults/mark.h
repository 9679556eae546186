// A mark: tells the host how far a stream got, even if the context dies right after.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

namespace surefoot::kernels {

// Stores `value` in mapped host memory. Leaves the thread's last error alone, which may be that of
// a launch that nobody has checked yet.
cudaError_t set_mark(uint64_t* word, uint64_t value, cudaStream_t stream);

}  // namespace surefoot::kernels
