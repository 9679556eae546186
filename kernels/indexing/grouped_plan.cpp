#include "kernels/indexing/grouped_plan.h"

#include <numeric>
#include <span>

namespace surefoot::kernels::inline indexing {
namespace {

// Any axis without an index can be the row, which leaves fewer keys to sort. The one with the
// smallest stride gives the best accesses. The other axes keep their order, which kLast relies on.
Axis take_row(IndexedSpace& space) {
  int best = -1;
  for (int d = 0; d < space.rank; ++d) {
    const Axis& axis = space.axes[d];
    if (axis.is_indexed() || axis.table == 0) continue;
    if (best < 0 || axis.table < space.axes[best].table) best = d;
  }
  return best < 0 ? kNoRowAxis : space.remove(best);
}

// The forms that reduce_runs.cu instantiates.
Row row_for(const Axis& axis, Dtype dtype, Reduce op, int widest) {
  const bool sums = op == Reduce::kSum || op == Reduce::kMean;
  if (!sums || accumulator_of(dtype) != Dtype::kFloat) return {axis, 1};
  if (widest * size_of(dtype) == kMaxWordBytes) return {axis, widest};
  return axis.size > 2 ? Row::spread(axis, kSpreadElements) : Row(axis, 1);
}

// Divides one side's strides by their greatest common divisor, and returns it.
int64_t reduce_to_units(IndexedSpace& space, int64_t Axis::* side, std::span<int64_t> steps) {
  const std::span axes(space.axes, space.rank);
  int64_t unit = 0;
  for (const Axis& axis : axes) unit = std::gcd(unit, axis.*side);
  for (const int64_t step : steps) unit = std::gcd(unit, step);
  if (unit == 0) return 0;
  for (Axis& axis : axes) axis.*side /= unit;
  for (int64_t& step : steps) step /= unit;
  return unit;
}

}  // namespace

std::optional<GroupedPlan> plan_grouped(IndexedSpace& space, Dtype dtype,
                                        const Reduction& reduction) {
  space.coalesce();
  const Axis axis = take_row(space);
  const Row row = row_for(axis, dtype, reduction.op, widest_vector(space, axis));
  const int64_t source_unit = reduce_to_units(space, &Axis::dense, {});
  const int64_t table_unit = reduce_to_units(space, &Axis::table, space.steps);
  const std::optional<Walk> walk = walk_of(space);
  if (!walk || !walk->is_narrow() || walk->last_dense_offset() >= kNoRow ||
      walk->last_table_offset() >= kNoRow - 1) {
    return std::nullopt;
  }

  const auto no_key = static_cast<uint32_t>(walk->last_table_offset() + 1);
  const auto blocks = static_cast<unsigned>(ceil_div<int64_t>(walk->items, kKeyThreads));
  return GroupedPlan{
      .keys = {*walk, no_key, {blocks, kKeyThreads}},
      .key_bits = static_cast<int>(std::bit_width(no_key)),
      .runs = {.entries = {.size = static_cast<int32_t>(walk->items)},
               .source = space.dense,
               .source_unit_bytes = source_unit,
               .table = space.table,
               .table_unit_bytes = table_unit,
               .dtype = dtype,
               .reduction = reduction,
               .row = row},
  };
}

RunsPlan next_pass(const RunsPlan& pass) {
  RunsPlan next = pass;
  next.entries = pass.partial_entries;
  next.source = pass.partial_values;
  next.source_unit_bytes = pass.partial_bytes();
  if (pass.row.vector == 8) {  // eight accumulators do not fit one access
    next.row = Row({pass.row.columns * 8, 0, size_of(pass.dtype), {}}, 4);
  }
  next.row.dense_column_bytes = next.row.vector * size_of(accumulator_of(pass.dtype));
  next.partial_entries = {};
  next.partial_values = nullptr;
  return next;
}

}  // namespace surefoot::kernels::inline indexing
