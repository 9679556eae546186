#include "kernels/faults/report_pass.cuh"

namespace surefoot::kernels {
namespace {

__global__ __launch_bounds__(kReportThreads,
                             1) void report_on_lists(const __grid_constant__ ReportPass pass) {
  report_from_grid(pass.slot, pass.tallies, [&](unsigned thread, unsigned threads) {
    FaultReport tally = empty_tally(pass.lists[0]);
#pragma unroll 1
    for (int i = 0; i < pass.lists.count && tally.count == 0; ++i) {
      tally = tally_bad<8>(pass.lists[i], thread, threads);
    }
    return tally;
  });
}

}  // namespace

cudaError_t launch(const ReportPass& pass, cudaStream_t stream) {
  report_on_lists<<<kReportBlocks, kReportThreads, 0, stream>>>(pass);
  return cudaGetLastError();
}

}  // namespace surefoot::kernels
