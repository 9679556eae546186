// What the kernels that test values share: their types, and the writing of a report.
#pragma once

#include <cuda_runtime.h>

#include "kernels/common/dtype.cuh"
#include "kernels/faults/report_pass.cuh"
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

// A rule in T's accumulator type, since most cards compare doubles slowly.
template <class T>
class ElementTest {
 public:
  __device__ __forceinline__ explicit ElementTest(const ElementRule& rule) : rule_(rule) {
    if constexpr (std::is_same_v<Accumulator<T>, float>) {  // inwards, so the same floats pass
      floats_ = {__double2float_ru(rule.reals.lowest), __double2float_rd(rule.reals.highest)};
    }
  }

  __device__ __forceinline__ bool operator()(T value) const {
    if constexpr (std::is_same_v<Accumulator<T>, float>) {
      return floats_.holds(static_cast<float>(value));
    } else {
      return rule_.holds(widened(value));
    }
  }

 private:
  const ElementRule& rule_;
  Interval<float> floats_;
};

// One lane's count of the bad entries of a list, which it must meet in ascending order.
struct Tally {
  __device__ __forceinline__ explicit Tally(int list)
      : report{0, list, 0, INT64_MAX, 0, INT64_MAX, INT64_MIN, 0} {}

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

// For a whole warp, among `threads` that share the lists. It calls `count_bad(tally, thread,
// threads)` for list after list, and stops at the first in which one of its lanes finds something.
template <class CountBad>
__device__ __forceinline__ FaultReport tally_lists(int lists, unsigned thread, unsigned threads,
                                                   CountBad count_bad) {
#pragma unroll 1
  for (int list = 0;; ++list) {
    Tally tally(list);
    count_bad(tally, thread, threads);
    if (__any_sync(kWholeWarp, tally.report.count != 0) || list + 1 == lists) return tally.report;
  }
}

// Ends a kernel, by the protocol of kernels/faults/report.cuh. Every lane of the warp must arrive.
template <class CountBad>
__device__ __forceinline__ void report_values_if(bool bad, int lists, const FaultSlot& slot,
                                                 CountBad count_bad) {
  if (!__any_sync(kWholeWarp, bad) || !claims_report(slot)) return;
  const unsigned lane = threadIdx.x % kWarpSize;
  FaultReport tally = tally_lists(lists, lane, kWarpSize, count_bad);
  tally_over_warp(tally);
  if (lane == 0) publish(tally, slot);
}

// The body of the report pass that takes that warp's place for long lists.
template <class CountBad>
__device__ __forceinline__ void report_values(int lists, const ValueSlot& slot,
                                              CountBad count_bad) {
  report_from_grid(slot, slot.tallies, [&](unsigned thread, unsigned threads) {
    return tally_lists(lists, thread, threads, count_bad);
  });
}

}  // namespace surefoot::kernels::preconditions
