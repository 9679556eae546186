// Rules about whole rows. A row's state is one double: its sum, or NaN if an element is bad. Most
// cards add doubles slowly, so a lane adds its own share in floats, or in integers that saturate.

#include <math_constants.h>

#include "kernels/common/last_block.cuh"
#include "kernels/preconditions/launch.h"
#include "kernels/preconditions/values.cuh"

namespace surefoot::kernels::preconditions {
namespace {

template <class T>
struct Row {
  __device__ __forceinline__ Row(const CheckRows& plan, int64_t row)
      : plan(plan),
        keeps_rule(plan.rule.elements),
        data(reinterpret_cast<const T*>(plan.data) + row * plan.strides.row),
        copy_offset(row * plan.copy_strides.row) {}

  __device__ __forceinline__ T operator[](int64_t column) const {
    return data[column * plan.strides.column];
  }

  __device__ __forceinline__ void store(int64_t column, T value) const {
    if (plan.copy == nullptr) return;
    reinterpret_cast<T*>(plan.copy)[copy_offset + column * plan.copy_strides.column] = value;
  }

  // The element before `column`, if the rule looks at it.
  __device__ __forceinline__ T before(int64_t column) const {
    if constexpr (kIsFloating<T>) {
      return T{};
    } else {
      return plan.rule.ascends ? (*this)[max(column - 1, int64_t{0})] : T{};
    }
  }

  __device__ __forceinline__ bool is_good(int64_t column, T value,
                                          [[maybe_unused]] T previous) const {
    if constexpr (kIsFloating<T>) {
      return keeps_rule(value);
    } else {
      return plan.rule.admits(value, previous, column, plan.length);
    }
  }

  // Calls `visit(column, value, is_good)` for every `step`th element of [first, end).
  template <class Visit>
  __device__ __forceinline__ void walk(int64_t first, int64_t end, int64_t step,
                                       Visit visit) const {
    for (; first < end; first += kLoadsInFlight * step) {
      T values[kLoadsInFlight];
      T previous[kLoadsInFlight];
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int64_t column = min(first + i * step, end - 1);
        values[i] = (*this)[column];
        previous[i] = before(column);
      }
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int64_t column = first + i * step;
        if (column >= end) break;
        visit(column, values[i], is_good(column, values[i], previous[i]));
      }
    }
  }

  // The state of those elements. No rule about a sum admits a negative one.
  template <bool kCopies>
  __device__ __forceinline__ double sum(int64_t first, int64_t end, int step) const {
    std::conditional_t<kIsFloating<T>, Accumulator<T>, uint64_t> total = 0;
    bool are_good = true;
    walk(first, end, step, [&](int64_t column, T value, bool is_good) {
      are_good &= is_good;
      total += static_cast<decltype(total)>(value);
      if constexpr (!kIsFloating<T>) total = min(total, uint64_t{INT64_MAX});
      if constexpr (kCopies) store(column, value);
    });
    return are_good ? static_cast<double>(total) : CUDART_NAN;
  }

  __device__ __forceinline__ void store_stand_ins(int first, int step) const {
#pragma unroll 1
    for (int64_t column = first; column < plan.length; column += step) {
      store(column, narrowed<T>(plan.rule.stand_in(column)));
    }
  }

  const CheckRows& plan;
  ElementTest<T> keeps_rule;
  const T* data;
  int64_t copy_offset;
};

// Leaves the same bits in every lane of a team.
__device__ __forceinline__ double sum_of_team(double sum, int team_lanes) {
#pragma unroll 1
  for (int distance = 1; distance < team_lanes; distance *= 2) {
    sum += __shfl_xor_sync(kWholeWarp, sum, distance);
  }
  return sum;
}

// Calls `visit(item, member, is_real)` for each item of a team, among `threads` that count from
// `thread`. A warp's teams take their turns together, so that they may shuffle.
template <class Visit>
__device__ __forceinline__ void for_items_of_team(int64_t items, int team_lanes, unsigned thread,
                                                  unsigned threads, Visit visit) {
  const int shift = __ffs(team_lanes) - 1;
  const unsigned lane = thread % kWarpSize;
  for (int64_t base = (thread - lane) >> shift; base < items; base += threads >> shift) {
    const int64_t item = base + (lane >> shift);
    visit(min(item, items - 1), static_cast<int>(lane) & (team_lanes - 1), item < items);
  }
}

// A joining lane's share of a row's parts. The rest of the device is idle by now, so only many
// loads in flight hide their latency.
__device__ __forceinline__ double sum_of_parts(const CheckRows& plan, int64_t row, int member) {
  constexpr int kBatch = 2 * kLoadsInFlight;
  const int parts = static_cast<int>(plan.split.parts.value());
  const int step = plan.split.joining_lanes;
  const double* part_sums = plan.part_sums + row * parts;
  double sum = 0;
#pragma unroll 1
  for (int first = member; first < parts; first += kBatch * step) {
    double terms[kBatch];
#pragma unroll
    for (int i = 0; i < kBatch; ++i)
      terms[i] = __ldcg(part_sums + min(first + i * step, parts - 1));
#pragma unroll
    for (int i = 0; i < kBatch; ++i) sum += first + i * step < parts ? terms[i] : 0;
  }
  return sum;
}

// For a report. Teams take the rows and parts that they took in the check, so the sums are the
// same.
template <class T>
struct CountBadRows {
  __device__ __forceinline__ void operator()(Tally& tally, unsigned thread,
                                             unsigned threads) const {
    const RowSplit& split = plan.split;
    const int64_t parts = split.parts.value();
    if (tally.report.list == 0) {
      for_items_of_team(plan.rows * parts, split.team_lanes, thread, threads,
                        [&](int64_t item, int member, bool is_real) {
                          const auto [row, part] = split.parts.divmod(static_cast<uint64_t>(item));
                          const int64_t start = static_cast<int64_t>(row) * plan.length;
                          const int64_t begin = static_cast<int64_t>(part) * split.part_length;
                          const int64_t end =
                              is_real ? min(begin + split.part_length, plan.length) : 0;
                          Row<T>(plan, row).walk(begin + member, end, split.team_lanes,
                                                 [&](int64_t column, T value, bool is_good) {
                                                   if (!is_good)
                                                     tally.add(start + column, widened(value));
                                                 });
                        });
      return;
    }
    const int lanes = parts > 1 ? split.joining_lanes : split.team_lanes;
    for_items_of_team(
        plan.rows, lanes, thread, threads, [&](int64_t row, int member, bool is_real) {
          const double sum = sum_of_team(
              parts > 1
                  ? sum_of_parts(plan, row, member)
                  : Row<T>(plan, row).template sum</*kCopies=*/false>(member, plan.length, lanes),
              lanes);
          // A conversion to an integer saturates.
          if (is_real && member == 0 && !plan.rule.sum.holds(sum)) {
            tally.add(row, static_cast<decltype(widened(T{}))>(sum));
          }
        });
  }

  const CheckRows& plan;
};

template <class T>
__global__ __launch_bounds__(kThreads, resident_blocks(3, 2)) void check_rows(
    const __grid_constant__ CheckRows plan, FaultSlot slot) {
  const RowSplit& split = plan.split;
  const int64_t parts = split.parts.value();
  bool bad = false;
  const auto judge = [&](int64_t row, double sum, int member, int team_lanes) {
    if (plan.rule.sum.holds(sum)) return;
    bad = true;
    Row<T>(plan, row).store_stand_ins(member, team_lanes);
  };

  // A lane of a team that has a whole row overwrites only what it stored itself.
  for_items_of_team(
      plan.rows * parts, split.team_lanes, blockIdx.x * kThreads + threadIdx.x,
      gridDim.x * kThreads, [&](int64_t item, int member, bool is_real) {
        const auto [row, part] = split.parts.divmod(static_cast<uint64_t>(item));
        const int64_t begin = static_cast<int64_t>(part) * split.part_length;
        const int64_t end = is_real ? min(begin + split.part_length, plan.length) : 0;
        const double sum = sum_of_team(
            Row<T>(plan, row).template sum</*kCopies=*/true>(begin + member, end, split.team_lanes),
            split.team_lanes);
        if (is_real && parts == 1) judge(row, sum, member, split.team_lanes);
        if (is_real && parts > 1 && member == 0) plan.part_sums[item] = sum;
      });

  if (parts > 1 && is_last_block(&slot.flags->ballot)) {
    for_items_of_team(plan.rows, split.joining_lanes, threadIdx.x, kThreads,
                      [&](int64_t row, int member, bool is_real) {
                        const double sum =
                            sum_of_team(sum_of_parts(plan, row, member), split.joining_lanes);
                        if (is_real) judge(row, sum, member, split.joining_lanes);
                      });
  }
  report_values_if(bad, 2, slot, CountBadRows<T>{plan});
}

template <class T>
__global__ __launch_bounds__(kReportThreads,
                             1) void report_on_rows(const __grid_constant__ CheckRows plan,
                                                    ValueSlot slot) {
  report_values(2, slot, CountBadRows<T>{plan});
}

}  // namespace

cudaError_t launch(const CheckRows& plan, ValueSlot slot, cudaStream_t stream) {
  const Grid grid = plan.split.grid;
  with_ruled_type(plan.dtype, [&]<class T>(T) {
    check_rows<T><<<grid.blocks, grid.threads, 0, stream>>>(plan, slot);
    if (slot.tallies == nullptr) return;
    report_on_rows<T><<<kReportBlocks, kReportThreads, 0, stream>>>(plan, slot);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::preconditions
