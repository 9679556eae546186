#include "kernels/common/sort.h"

#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cuda/std/functional>

namespace surefoot::kernels {
namespace {

// The radix sort takes one launch for a few thousand pairs. Beyond that it starts with a histogram
// pass on the whole device, and several memsets, whatever the count. Until the count repays those,
// merging does less work in no more launches. Both limits are unmeasured.
constexpr int32_t kMinMerged = 4096;
constexpr int32_t kMaxMerged = 32768;

cudaError_t run(SortPairs& pairs, void* scratch, size_t& scratch_bytes, cudaStream_t stream) {
  if (pairs.count > kMinMerged && pairs.count <= kMaxMerged) {
    const ::cuda::std::less<uint32_t> less;
    return cub::DeviceMergeSort::StableSortPairs(scratch, scratch_bytes, pairs.keys.current,
                                                 pairs.values.current, pairs.count, less, stream);
  }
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
