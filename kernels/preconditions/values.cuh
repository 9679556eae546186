// What the kernels that test values share: their types, and the writing of a report.
#pragma once

#include <cuda_runtime.h>

#include "kernels/common/dtype.cuh"
#include "kernels/faults/report.cuh"
#include "kernels/preconditions/check_plan.h"

namespace surefoot::kernels::preconditions {

template <class Body>
void with_ruled_type(Dtype dtype, Body&& body) {
  if (dtype == Dtype::kInt32) return body(int32_t{});
  if (dtype == Dtype::kInt64) return body(int64_t{});
  with_floating(dtype, body);
}

// As a rule takes it: a double or an int64_t.
template <class T>
__device__ __forceinline__ auto widened(T value) {
  using Wide = std::conditional_t<kIsFloating<T>, double, int64_t>;
  return static_cast<Wide>(static_cast<Accumulator<T>>(value));
}

template <class T, class Wide>
__device__ __forceinline__ T narrowed(Wide value) {
  return static_cast<T>(static_cast<Accumulator<T>>(value));
}

// One lane's count of the bad entries of a list, which it must meet in ascending order.
struct Tally {
  __device__ __forceinline__ explicit Tally(int list)
      : report{0, list, 0, INT64_MAX, 0, INT64_MAX, INT64_MIN} {}

  __device__ __forceinline__ void add(int64_t position, int64_t value) {
    if (report.count++ == 0) {
      report.first_position = position;
      report.first_value = value;
    }
    report.lowest = min(report.lowest, value);
    report.highest = max(report.highest, value);
  }

  __device__ __forceinline__ void add(int64_t position, double value) {
    add(position, static_cast<int64_t>(__double_as_longlong(value)));
  }

  FaultReport report;
};

// Ends a kernel, by the protocol of kernels/faults/report.cuh. Every lane of the warp must arrive.
// The first warp to bring `bad` calls `count_bad(tally, lane)` for list after list, and reports on
// the first that has a bad entry.
template <class CountBad>
__device__ __forceinline__ void report_values_if(bool bad, int lists, const FaultSlot& slot,
                                                 CountBad count_bad) {
  if (!__any_sync(kWholeWarp, bad) || !claims_report(slot)) return;
  const int lane = static_cast<int>(threadIdx.x) % kWarpSize;
#pragma unroll 1
  for (int list = 0; list < lists; ++list) {
    Tally tally(list);
    count_bad(tally, lane);
    tally_over_warp(tally.report);
    if (tally.report.count == 0 && list + 1 < lists) continue;
    if (lane == 0) publish(tally.report, slot);
    return;
  }
}

}  // namespace surefoot::kernels::preconditions
