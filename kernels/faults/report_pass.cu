#include "kernels/faults/report_pass.cuh"

namespace surefoot::kernels {
namespace {

constexpr int kLoadsInFlight = 8;

__device__ uint64_t fingerprint_in_batches(const IndexList& list, int64_t first, int64_t step) {
  uint64_t sum = 0;
  const int64_t batch = kLoadsInFlight * step;
#pragma unroll 1
  for (; list.rank == 1 && first + batch - step < list.entries; first += batch) {
    int64_t offsets[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) offsets[i] = (first + i * step) * list.strides[0];
    int64_t raw[kLoadsInFlight];
    list.load(offsets, raw);
#pragma unroll
    for (const int64_t value : raw) sum += fingerprint_of(value);
  }
  return sum + fingerprint_of(list, first, step);
}

__global__ __launch_bounds__(kReportThreads,
                             1) void report_on_lists(const __grid_constant__ ReportPass pass) {
  report_from_grid(pass.slot, pass.tallies, [&](unsigned thread, unsigned threads) {
    FaultReport tally = empty_tally(pass.lists[0]);
#pragma unroll 1
    for (int i = 0; i < pass.lists.count && tally.count == 0; ++i) {
      tally = tally_bad<kLoadsInFlight>(pass.lists[i], thread, threads);
    }
    // With several lists, a thread cannot know which the report will be about.
    if (pass.lists.count == 1)
      tally.fingerprint = fingerprint_in_batches(pass.lists[0], thread, threads);
    return tally;
  });
}

}  // namespace

cudaError_t launch(const ReportPass& pass, cudaStream_t stream) {
  report_on_lists<<<kReportBlocks, kReportThreads, 0, stream>>>(pass);
  return cudaGetLastError();
}

}  // namespace surefoot::kernels
