// A stable sort of 32-bit keys with 32-bit values, by CUB.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

namespace surefoot::kernels {

// Two buffers of `count` each. The sort reads `current`, uses both, and leaves `current` pointing
// at the result.
struct SortBuffer {
  uint32_t* current;
  uint32_t* spare;
};

struct SortPairs {
  SortBuffer keys;
  SortBuffer values;
  int32_t count;
  int key_bits;  // no key has a higher bit set
};

cudaError_t sort_scratch_bytes(SortPairs pairs, size_t& bytes);
cudaError_t sort(SortPairs& pairs, void* scratch, size_t scratch_bytes, cudaStream_t stream);

}  // namespace surefoot::kernels
