#include "kernels/faults/report_pass.h"

#include <cub/block/block_reduce.cuh>

#include "kernels/faults/report.cuh"

namespace surefoot::kernels {
namespace {

constexpr int kThreads = 512;
static_assert(kReportBlocks <= kThreads);

// A report is about the first list that has a bad entry.
struct MergeTallies {
  __device__ FaultReport operator()(FaultReport a, const FaultReport& b) const {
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

__global__ __launch_bounds__(kThreads,
                             1) void report_on_lists(const __grid_constant__ ReportPass pass) {
  using Reduce = CUB_NS_QUALIFIER::BlockReduce<FaultReport, kThreads>;
  __shared__ Reduce::TempStorage storage;
  FailureFlags& flags = *pass.slot.flags;
  if (flags.unreported == 0) return;

  FaultReport tally = empty_tally(pass.lists[0]);
#pragma unroll 1
  for (int i = 0; i < pass.lists.count && tally.count == 0; ++i) {
    tally =
        tally_bad<8>(pass.lists[i], blockIdx.x * kThreads + threadIdx.x, kReportBlocks * kThreads);
  }
  tally = Reduce(storage).Reduce(tally, MergeTallies());
  bool is_last = false;
  if (threadIdx.x == 0) {
    pass.tallies[blockIdx.x] = tally;
    __threadfence();
    is_last = atomicInc(&flags.ballot, kReportBlocks - 1) == kReportBlocks - 1;
    __threadfence();
  }
  if (__syncthreads_or(is_last) == 0) return;

  if (threadIdx.x < kReportBlocks) tally = pass.tallies[threadIdx.x];
  tally = Reduce(storage).Reduce(tally, MergeTallies(), kReportBlocks);
  if (threadIdx.x != 0) return;
  flags.unreported = 0;
  if (atomicExch(&flags.claimed, 1U) == 0) publish(tally, pass.slot);
}

}  // namespace

cudaError_t launch(const ReportPass& pass, cudaStream_t stream) {
  report_on_lists<<<kReportBlocks, kThreads, 0, stream>>>(pass);
  return cudaGetLastError();
}

}  // namespace surefoot::kernels
