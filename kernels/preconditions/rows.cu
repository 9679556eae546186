// Rules about whole rows. A row's state is one double: its sum, or NaN if an element is bad. That
// sum is exact for any count that fits in memory, and cannot wrap.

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
      return plan.rule.elements.holds(widened(value));
    } else {
      return plan.rule.admits(value, previous, column, plan.length);
    }
  }

  // Copies every `step`th element of [first, end), and returns their state.
  __device__ __forceinline__ double copy_and_sum(int64_t first, int64_t end, int step) const {
    double sum = 0;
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
        const auto term = static_cast<double>(widened(values[i]));
        sum += is_good(column, values[i], previous[i]) ? term : CUDART_NAN;
        store(column, values[i]);
      }
    }
    return sum;
  }

  __device__ __forceinline__ void store_stand_ins(int first, int step) const {
#pragma unroll 1
    for (int64_t column = first; column < plan.length; column += step) {
      store(column, narrowed<T>(plan.rule.stand_in(column)));
    }
  }

  const CheckRows& plan;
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

template <class T>
__device__ __forceinline__ void count_bad(const CheckRows& plan, Tally& tally, int lane) {
#pragma unroll 1
  for (int64_t r = 0; r < plan.rows; ++r) {
    const Row<T> row(plan, r);
    double sum = 0;
#pragma unroll 1
    for (int64_t column = lane; column < plan.length; column += kWarpSize) {
      const T value = row[column];
      sum += static_cast<double>(widened(value));
      if (tally.report.list == 0 && !row.is_good(column, value, row.before(column))) {
        tally.add(r * plan.length + column, widened(value));
      }
    }
    if (tally.report.list == 0) continue;
    sum = sum_of_team(sum, kWarpSize);
    // A conversion to an integer saturates.
    if (lane == 0 && !plan.rule.sum.holds(sum))
      tally.add(r, static_cast<decltype(widened(T{}))>(sum));
  }
}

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
  for_items_of_team(plan.rows * parts, split.team_lanes, blockIdx.x * kThreads + threadIdx.x,
                    gridDim.x * kThreads, [&](int64_t item, int member, bool is_real) {
                      const auto [row, part] = split.parts.divmod(static_cast<uint64_t>(item));
                      const int64_t begin = static_cast<int64_t>(part) * split.part_length;
                      const int64_t end = is_real ? min(begin + split.part_length, plan.length) : 0;
                      const double sum = sum_of_team(
                          Row<T>(plan, row).copy_and_sum(begin + member, end, split.team_lanes),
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
  report_values_if(bad, 2, slot, [&](Tally& tally, int lane) { count_bad<T>(plan, tally, lane); });
}

}  // namespace

cudaError_t launch(const CheckRows& plan, FaultSlot slot, cudaStream_t stream) {
  const Grid grid = plan.split.grid;
  with_ruled_type(plan.dtype, [&]<class T>(T) {
    check_rows<T><<<grid.blocks, grid.threads, 0, stream>>>(plan, slot);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::preconditions
