// How a kernel reports to its FaultSlot.
//
// A hot loop only keeps one bit: "I met a bad index". The first warp to end with that bit set reads
// the index lists again and writes the report, so the report is exact and repeatable however often,
// and in whatever order, the kernel read each entry. Long lists are left to a report pass.
#pragma once

#include <cuda_runtime.h>

#include "kernels/common/grid.h"
#include "kernels/faults/scan.cuh"
#include "kernels/faults/slot.h"

namespace surefoot::kernels {

// Leaves in every lane the tally of all their positions.
__device__ __forceinline__ void tally_over_warp(FaultReport& tally) {
#pragma unroll 1
  for (int distance = 1; distance < kWarpSize; distance *= 2) {
    const auto theirs = [&](int64_t value) { return __shfl_xor_sync(kWholeWarp, value, distance); };
    tally.count += theirs(tally.count);
    tally.fingerprint += __shfl_xor_sync(kWholeWarp, tally.fingerprint, distance);
    const int64_t position = theirs(tally.first_position);
    const int64_t value = theirs(tally.first_value);
    if (position < tally.first_position) tally.first_value = value;
    tally.first_position = min(tally.first_position, position);
    tally.lowest = min(tally.lowest, theirs(tally.lowest));
    tally.highest = max(tally.highest, theirs(tally.highest));
  }
}

// For a whole warp that has met a fault: sets the failure flag, and returns whether it is to
// report.
__device__ __forceinline__ bool claims_report(const FaultSlot& slot) {
  bool elected = false;
  if (threadIdx.x % kWarpSize == 0) {
    slot.flags->failed = 1;
    if (slot.has_report_pass) {
      slot.flags->unreported = 1;
    } else {
      elected = atomicExch(&slot.flags->claimed, 1U) == 0;
    }
  }
  return __any_sync(kWholeWarp, elected);
}

// For the thread that has claimed the failure flag. Plain stores, as PCIe has no atomics. The
// fences order report, flag and process flag for the host.
__device__ __forceinline__ void publish(const FaultReport& tally, const FaultSlot& slot) {
  *slot.report = tally;
  slot.report->list = tally.list + slot.first_list;
  __threadfence_system();
  *static_cast<volatile uint32_t*>(&slot.report->raised) = 1;
  __threadfence_system();
  *static_cast<volatile uint32_t*>(slot.process_flag) = 1;
}

namespace detail {

// Inlined, because a call would cost every kernel a stack frame.
__device__ __forceinline__ void report_fault(const IndexList* lists, int count,
                                             const FaultSlot& slot) {
  if (!claims_report(slot)) return;
  const unsigned lane = threadIdx.x % kWarpSize;

  // If another stream has since mended the index, the report has a count of 0. There must be one,
  // or the host would reuse the slot with its failure flag still set.
#pragma unroll 1
  for (int i = 0; i < count; ++i) {
    FaultReport tally = tally_bad<4>(lists[i], lane, kWarpSize);
    tally.fingerprint = fingerprint_of(lists[i], lane, kWarpSize);
    tally_over_warp(tally);
    if (tally.count == 0 && i + 1 < count) continue;
    if (lane == 0) publish(tally, slot);
    return;
  }
}

}  // namespace detail

// Ends a kernel that read indices. Every lane of the warp must arrive, in a one-dimensional block,
// and `lists` must be in a __grid_constant__ parameter, or taking its address copies it.
__device__ __forceinline__ void report_if(bool bad, const IndexList* lists, int count,
                                          const FaultSlot& slot) {
  if (__any_sync(kWholeWarp, bad) && slot.flags != nullptr) {
    detail::report_fault(lists, count, slot);
  }
}

// Whether the kernel has a gate, and an earlier kernel of this call met a bad index.
__device__ __forceinline__ bool is_shut(const KernelCheck& check) {
  return check.gate != Gate::kNone && check.slot.flags != nullptr && check.slot.flags->failed != 0;
}

}  // namespace surefoot::kernels
