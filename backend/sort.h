// The stable sort of kernels/common/sort.h, in a call's scratch space.
#pragma once

#include "backend/call.h"
#include "kernels/common/sort.h"

namespace surefoot::backend {

// Calls fill(keys, values) to launch the kernel that makes the pairs, and returns them sorted.
template <class Fill>
kernels::SortPairs sorted_pairs(Call& call, int32_t count, int key_bits, Fill fill) {
  const auto padded = kernels::round_up<int64_t>(count, kernels::kWarpSize);
  auto* buffers = call.scratch<uint32_t>(4 * padded);
  kernels::SortPairs pairs{
      {buffers, buffers + padded}, {buffers + 2 * padded, buffers + 3 * padded}, count, key_bits};
  size_t bytes = 0;
  C10_CUDA_CHECK(kernels::sort_scratch_bytes(pairs, bytes));
  std::byte* scratch = call.scratch(static_cast<int64_t>(bytes));

  fill(pairs.keys.current, pairs.values.current);
  C10_CUDA_CHECK(kernels::sort(pairs, scratch, bytes, call.stream()));
  return pairs;
}

}  // namespace surefoot::backend
