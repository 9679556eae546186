#include "kernels/common/sort.h"

#include <cub/device/device_radix_sort.cuh>

namespace surefoot::kernels {
namespace {

cudaError_t run(SortPairs& pairs, void* scratch, size_t& scratch_bytes, cudaStream_t stream) {
  cub::DoubleBuffer<uint32_t> keys(pairs.keys.current, pairs.keys.spare);
  cub::DoubleBuffer<uint32_t> values(pairs.values.current, pairs.values.spare);
  const cudaError_t status = cub::DeviceRadixSort::SortPairs(
      scratch, scratch_bytes, keys, values, pairs.count, 0, pairs.key_bits, stream);
  pairs.keys = {keys.Current(), keys.Alternate()};
  pairs.values = {values.Current(), values.Alternate()};
  return status;
}

}  // namespace

cudaError_t sort_scratch_bytes(SortPairs pairs, size_t& bytes) {
  return run(pairs, nullptr, bytes, nullptr);
}

cudaError_t sort(SortPairs& pairs, void* scratch, size_t scratch_bytes, cudaStream_t stream) {
  return run(pairs, scratch, scratch_bytes, stream);
}

}  // namespace surefoot::kernels
