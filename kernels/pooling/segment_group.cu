// The kernels on either side of the radix sort that groups rows by segment.

#include "kernels/common/fault.cuh"
#include "kernels/pooling/launch.h"
#include "kernels/pooling/segment_access.cuh"

namespace surefoot::kernels::inline pooling {
namespace {

__global__ void __launch_bounds__(kGroupingThreads)
    make_keys(const __grid_constant__ KeysPlan plan, const FaultSlot fault) {
  const int first = blockIdx.x * kGroupingThreads * kRowBatch + threadIdx.x;
  bool bad = false;
  int ids[kRowBatch];
  int rows[kRowBatch];
  load_ids(plan.lists[0], first, kGroupingThreads, ids, bad);
  if (plan.list_count == 2) load_ids(plan.lists[1], first, kGroupingThreads, rows, bad);

#pragma unroll
  for (int i = 0; i < kRowBatch; ++i) {
    const int entry = first + i * kGroupingThreads;
    if (entry >= plan.entries) break;
    const int row = plan.list_count == 2 ? rows[i] : entry;
    plan.keys[entry] = ids[i] == kNoIndex || row == kNoIndex ? plan.lists[0].bound : ids[i];
    plan.rows[entry] = row;
  }
  report_if(bad, plan.lists, plan.list_count, fault);
}

// A binary search for each segment, which a long run of empty segments does not slow down.
__global__ void __launch_bounds__(kGroupingThreads) find_starts(const Segments segments) {
  const uint32_t segment = blockIdx.x * kGroupingThreads + threadIdx.x;
  if (segment > segments.count) return;
  segments.starts[segment] = first_not_below(segments.keys, segments.entries, segment);
}

}  // namespace

cudaError_t launch(const KeysPlan& plan, FaultSlot fault, cudaStream_t stream) {
  make_keys<<<plan.grid.blocks, plan.grid.threads, 0, stream>>>(plan, fault);
  return cudaGetLastError();
}

cudaError_t launch(const StartsPlan& plan, cudaStream_t stream) {
  find_starts<<<plan.grid.blocks, plan.grid.threads, 0, stream>>>(plan.segments);
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::inline pooling
