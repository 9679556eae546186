#include "kernels/indexing/scatter/scatter_plan.h"

#include <cmath>
#include <span>

namespace surefoot::kernels::indexing {
namespace {

// An atomic sum of a half type would round at every step.
bool has_atomics(Dtype dtype, Reduce op) {
  if (op == Reduce::kSum) return size_of(dtype) >= 4;
  return (op == Reduce::kMin || op == Reduce::kMax) && (size_of(dtype) >= 4 || is_floating(dtype));
}

Pattern identity(Dtype dtype, Reduce op) {
  const auto one_of = [&]<class T>(T lowest, T highest) {
    const T value = op == Reduce::kSum ? 0 : (op == Reduce::kMin ? highest : lowest);
    return Pattern::repeating(reinterpret_cast<const std::byte*>(&value), sizeof(T));
  };
  if (dtype == Dtype::kHalf) return one_of(uint16_t{0xFC00}, uint16_t{0x7C00});  // the infinities
  if (dtype == Dtype::kBFloat16) return one_of(uint16_t{0xFF80}, uint16_t{0x7F80});
  if (dtype == Dtype::kInt32) return one_of(INT32_MIN, INT32_MAX);
  if (dtype == Dtype::kInt64) return one_of(INT64_MIN, INT64_MAX);
  return dtype == Dtype::kFloat ? one_of(-HUGE_VALF, HUGE_VALF) : one_of(-HUGE_VAL, HUGE_VAL);
}

void drop_source(IndexedSpace& space) {
  space.direct = nullptr;
  for (Axis& axis : std::span(space.axes, space.rank)) axis.direct = 0;
}

std::optional<MovePlan> plan_reset(IndexedSpace space, const Scatter& scatter,
                                   const Tuning& tuning) {
  drop_source(space);
  return plan_move(space, MoveDirection::kWrite, {}, identity(scatter.dtype, scatter.reduction.op),
                   tuning);
}

// Points `space` at scratch that has a 32-bit word for each `unit_bytes` of its table.
void retarget(IndexedSpace& space, int64_t unit_bytes) {
  space.table = nullptr;
  for (Axis& axis : std::span(space.axes, space.rank)) axis.table = axis.table / unit_bytes * 4;
  for (int64_t& step : space.steps) step = step / unit_bytes * 4;
}

// Takes out the row's axis, if its elements lie side by side in the table and no two rows overlap
// in part. Returns how many there are.
int64_t take_whole_row(IndexedSpace& space) {
  IndexedSpace rest = space;
  const Axis row = take_row(rest);
  IndexedSpace in_units = rest;
  const int64_t unit = reduce_to_units(in_units, &Axis::table, in_units.steps);
  if (row.table != space.element_bytes || unit % (row.size * row.table) != 0) return 1;
  space = rest;
  return row.size;
}

// Empty if the table has more than `spare_elements` beyond those that its rows pay for.
std::optional<StagedPlan> plan_staged(IndexedSpace space, const Scatter& scatter,
                                      int64_t spare_elements, const DeviceLimits& limits,
                                      const Tuning& tuning) {
  const auto& [dtype, reduction, needs_order, elements] = scatter;
  if (!is_linear(reduction.op) || accumulator_of(dtype) != Dtype::kFloat) return std::nullopt;
  if (elements == 0 || elements > kMaxNarrowOffset) return std::nullopt;
  space.coalesce();
  IndexedSpace rows = space;
  const int64_t row_elements = take_whole_row(rows);
  const std::optional<Walk> walk = walk_of(rows);
  if (!walk || (elements - spare_elements) / tuning.staged_elements_per_row > walk->items) {
    return std::nullopt;
  }
  const auto blocks = ceil_div<int64_t>(elements, kAtomicThreads * kStagedPerThread);
  StagedPlan plan{.add = {space.table,
                          static_cast<uint32_t>(elements),
                          FastDivisor(row_elements),
                          dtype,
                          reduction,
                          {static_cast<unsigned>(blocks), kAtomicThreads}}};
  retarget(space, size_of(dtype));
  const auto sums = plan_atomic(space, dtype, {.alpha = reduction.alpha}, limits, tuning);
  if (!sums) return std::nullopt;
  plan.sums = *sums;
  if (!reduction.needs_counts()) return plan;

  retarget(rows, row_elements * size_of(dtype));
  drop_source(rows);
  const auto counts = plan_atomic(rows, Dtype::kInt32, {}, limits, tuning);
  if (!counts || !std::holds_alternative<AtomicSinglesPlan>(*counts)) return std::nullopt;
  plan.counts = std::get<AtomicSinglesPlan>(*counts);
  return plan;
}

}  // namespace

std::optional<ScatterPlan> plan_scatter(IndexedSpace& space, const Scatter& scatter,
                                        const DeviceLimits& limits, const Tuning& tuning) {
  const auto& [dtype, reduction, needs_order, gapless_elements] = scatter;
  // Only the scatters that sort know an ignored index from a bad one.
  const bool must_sort = needs_order || space.lists[0].ignores;
  if (!must_sort && has_atomics(dtype, reduction.op)) {
    const auto reset = reduction.include_self ? std::nullopt : plan_reset(space, scatter, tuning);
    const auto atomics = plan_atomic(space, dtype, reduction, limits, tuning);
    if (!atomics || (!reduction.include_self && !reset)) return std::nullopt;
    return AtomicScatterPlan{reset, *atomics};
  }
  const auto partitioned =
      plan_partitioned(space, dtype, reduction, gapless_elements != 0, limits, tuning);
  // Up to here, one launch that sorts takes less than the three or four of staging.
  const int64_t few_rows = tuning.partition_max_preferred_rows * (reduction.needs_counts() ? 2 : 1);
  if (!must_sort && (!partitioned || partitioned->walk.items > few_rows)) {
    const auto owned = plan_owned_bins(space, gapless_elements, dtype, reduction, limits, tuning);
    if (owned) return AtomicScatterPlan{std::nullopt, *owned};
    const int64_t spare_elements =
        partitioned ? tuning.staged_elements_per_partitioning : tuning.staged_elements_per_sort;
    if (auto staged = plan_staged(space, scatter, spare_elements, limits, tuning)) return staged;
  }
  if (partitioned) return partitioned;
  return plan_sorted_scatter(space, dtype, reduction, tuning);
}

}  // namespace surefoot::kernels::indexing
