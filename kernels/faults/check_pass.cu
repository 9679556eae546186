#include "kernels/faults/check_pass.h"

#include "kernels/faults/report.cuh"

namespace surefoot::kernels {
namespace {

constexpr int kThreads = 256;
constexpr int kLoadsInFlight = 4;

// The ballot's low half counts the blocks that have voted, and its high half those that met a bad
// index. One word carries both, so the last block needs no fence to know the others' votes.
__device__ __forceinline__ void vote(bool bad, uint32_t* ballot, bool* verdict) {
  constexpr uint32_t kBadVote = 1U << 16;  // more than the blocks in a wave
  const uint32_t own = __syncthreads_or(bad) != 0 ? kBadVote + 1 : 1;
  if (threadIdx.x != 0) return;
  const uint32_t votes = own + (gridDim.x > 1 ? atomicAdd(ballot, own) : 0);
  if (votes % kBadVote != gridDim.x) return;
  *verdict = votes < kBadVote;
  *ballot = 0;
}

__global__ __launch_bounds__(kThreads, half_occupancy(kThreads)) void check_lists(
    const __grid_constant__ IndexLists lists, FaultSlot slot, bool* verdict) {
  const int64_t first = int64_t{blockIdx.x} * kThreads + threadIdx.x;
  const int64_t step = int64_t{gridDim.x} * kThreads;
  bool bad = false;
  for (int i = 0; i < lists.count; ++i) bad |= finds_bad<kLoadsInFlight>(lists[i], first, step);
  if (verdict != nullptr) vote(bad, &slot.flags->ballot, verdict);
  report_if(bad, lists.lists, lists.count, slot);
}

}  // namespace

cudaError_t check_indices(const IndexLists& lists, FaultSlot slot, const DeviceLimits& limits,
                          cudaStream_t stream, bool* verdict) {
  int64_t longest = 0;
  for (int i = 0; i < lists.count; ++i) {  // in loads
    longest = std::max(longest, lists[i].entries / (lists[i].is_packed() ? 2 : 1));
  }
  const Grid grid = strided_grid(ceil_div<int64_t>(longest, kLoadsInFlight), kThreads, limits);
  check_lists<<<grid.blocks, grid.threads, 0, stream>>>(lists, slot, verdict);
  return cudaGetLastError();
}

}  // namespace surefoot::kernels
