// The frame of a report pass, whose grid is kReportBlocks blocks of kReportThreads.
#pragma once

#include <cub/block/block_reduce.cuh>

#include "kernels/common/last_block.cuh"
#include "kernels/faults/report.cuh"
#include "kernels/faults/report_pass.h"

namespace surefoot::kernels {

inline constexpr int kReportThreads = 512;
static_assert(kReportBlocks <= kReportThreads);

// A report is about the first list that has a bad entry.
struct MergeTallies {
  __device__ FaultReport operator()(FaultReport a, FaultReport b) const {
    a.fingerprint = b.fingerprint = a.fingerprint + b.fingerprint;
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    if (a.list != b.list) return a.list < b.list ? a : b;
    if (b.first_position < a.first_position) a.first_value = b.first_value;
    a.first_position = min(a.first_position, b.first_position);
    a.count += b.count;
    a.lowest = min(a.lowest, b.lowest);
    a.highest = max(a.highest, b.highest);
    return a;
  }
};

// `tally_share(thread, threads)` returns the tally of one thread's entries.
template <class TallyShare>
__device__ __forceinline__ void report_from_grid(const FaultSlot& slot, FaultReport* tallies,
                                                 TallyShare tally_share) {
  using Reduce = CUB_NS_QUALIFIER::BlockReduce<FaultReport, kReportThreads>;
  __shared__ Reduce::TempStorage storage;
  FailureFlags& flags = *slot.flags;
  if (flags.unreported == 0) return;

  FaultReport tally =
      tally_share(blockIdx.x * kReportThreads + threadIdx.x, kReportBlocks * kReportThreads);
  tally = Reduce(storage).Reduce(tally, MergeTallies());
  if (threadIdx.x == 0) tallies[blockIdx.x] = tally;
  if (!is_last_block(&flags.ballot)) return;

  if (threadIdx.x < kReportBlocks) tally = tallies[threadIdx.x];
  tally = Reduce(storage).Reduce(tally, MergeTallies(), kReportBlocks);
  if (threadIdx.x != 0) return;
  flags.unreported = 0;
  if (atomicExch(&flags.claimed, 1U) == 0) publish(tally, slot);
}

}  // namespace surefoot::kernels
