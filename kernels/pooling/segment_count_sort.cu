// The kernels of a CountingSortPlan. A warp takes one run of entries, 32 at a time and in order, so
// the sort is stable.

#include <cub/block/block_scan.cuh>

#include "kernels/common/fault.cuh"
#include "kernels/pooling/launch.h"
#include "kernels/pooling/segment_access.cuh"

namespace surefoot::kernels::inline pooling {
namespace {

constexpr int kWarps = kGroupingThreads / kWarpSize;
constexpr int kEntriesPerStep = kWarpSize * kRowBatch;
static_assert(kMaxCountedSegments < kGroupingThreads, "a thread scans each segment's size");

using BlockScan = cub::BlockScan<int, kGroupingThreads, cub::BLOCK_SCAN_WARP_SCANS>;

// This warp's entries, and its counter for each key. Bad entries, and those past the end, have the
// key past the last segment, which no kernel places.
class Run {
 public:
  __device__ __forceinline__ explicit Run(const CountingSortPlan& plan)
      : lane(threadIdx.x % kWarpSize),
        number(blockIdx.x * kWarps + threadIdx.x / kWarpSize),
        begin(number * plan.run_entries),
        end(min(begin + plan.run_entries, plan.entries)) {
    __shared__ int of_warps[kWarps][kMaxCountedSegments + 1];
    counters = of_warps[threadIdx.x / kWarpSize];
  }

  // Counts each lane's key, and returns what the counter held just before that lane's turn.
  __device__ __forceinline__ int count(int key) const {
    const unsigned peers = __match_any_sync(kWholeWarp, key);
    const int before = counters[key] + __popc(peers & ((1U << lane) - 1));
    __syncwarp();
    if (peers >> lane == 1) counters[key] = before + 1;
    __syncwarp();
    return before;
  }

  int lane;
  int number;
  int begin;
  int end;
  int* counters;
};

__global__ void __launch_bounds__(kGroupingThreads)
    count_keys(const __grid_constant__ CountingSortPlan plan, const FaultSlot fault) {
  const Run run(plan);
  if (run.number >= plan.runs) return;
  for (int key = run.lane; key <= plan.segments; key += kWarpSize) run.counters[key] = 0;
  __syncwarp();

  bool bad = false;
#pragma unroll 1
  for (int first = run.begin; first < run.end; first += kEntriesPerStep) {
    int ids[kRowBatch];
    load_ids(plan.ids, first + run.lane, kWarpSize, ids, bad);
    Pack<uint8_t, kRowBatch> keys;
#pragma unroll
    for (int i = 0; i < kRowBatch; ++i) {
      const bool good = ids[i] != kNoIndex && first + i * kWarpSize + run.lane < run.end;
      keys[i] = good ? ids[i] : plan.segments;
      run.count(keys[i]);
    }
    keys.store(plan.keys + first + run.lane * kRowBatch);
  }
  for (int key = run.lane; key < plan.segments; key += kWarpSize) {
    plan.counts[key * (plan.runs + 1) + run.number] = run.counters[key];
  }
  report_if(bad, &plan.ids, 1, fault);
}

// A block turns one segment's counts into running totals, and appends their sum.
__global__ void __launch_bounds__(kGroupingThreads) scan_counts(const CountingSortPlan plan) {
  __shared__ BlockScan::TempStorage storage;
  int32_t* counts = plan.counts + blockIdx.x * (plan.runs + 1);
  int carried = 0;
  for (int base = 0; base <= plan.runs; base += kGroupingThreads * kRowBatch) {
    const int first = base + threadIdx.x * kRowBatch;
    int values[kRowBatch];
#pragma unroll
    for (int i = 0; i < kRowBatch; ++i) values[i] = first + i < plan.runs ? counts[first + i] : 0;
    int total = 0;
    BlockScan(storage).ExclusiveSum(values, values, total);
#pragma unroll
    for (int i = 0; i < kRowBatch; ++i) {
      if (first + i <= plan.runs) counts[first + i] = carried + values[i];
    }
    carried += total;
    __syncthreads();
  }
}

__global__ void __launch_bounds__(kGroupingThreads) place_rows(const CountingSortPlan plan) {
  __shared__ BlockScan::TempStorage storage;
  __shared__ int starts[kGroupingThreads];
  const int segment = threadIdx.x;
  const int size = segment < plan.segments ? plan.counts[segment * (plan.runs + 1) + plan.runs] : 0;
  BlockScan(storage).ExclusiveSum(size, starts[segment]);
  if (blockIdx.x == 0 && segment <= plan.segments) plan.starts[segment] = starts[segment];
  __syncthreads();

  const Run run(plan);
  if (run.number >= plan.runs) return;
  for (int key = run.lane; key <= plan.segments; key += kWarpSize) {
    run.counters[key] =
        key == plan.segments ? 0 : starts[key] + plan.counts[key * (plan.runs + 1) + run.number];
  }
  __syncwarp();

#pragma unroll 2
  for (int first = run.begin; first < run.end; first += kEntriesPerStep) {
    const auto keys = Pack<uint8_t, kRowBatch>::load(plan.keys + first + run.lane * kRowBatch);
#pragma unroll
    for (int i = 0; i < kRowBatch; ++i) {
      const int place = run.count(keys[i]);
      if (keys[i] != plan.segments) plan.rows[place] = first + i * kWarpSize + run.lane;
    }
  }
}

}  // namespace

cudaError_t launch(const CountingSortPlan& plan, FaultSlot fault, cudaStream_t stream) {
  count_keys<<<plan.grid.blocks, plan.grid.threads, 0, stream>>>(plan, fault);
  scan_counts<<<plan.segments, plan.grid.threads, 0, stream>>>(plan);
  place_rows<<<plan.grid.blocks, plan.grid.threads, 0, stream>>>(plan);
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::inline pooling
