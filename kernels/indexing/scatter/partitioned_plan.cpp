#include "kernels/indexing/scatter/partitioned_plan.h"

#include <utility>

namespace surefoot::kernels::indexing {
namespace {

// Puts the axes that step through the table outermost, and returns how many there are. The others
// keep their order, which kLast relies on.
int move_groups_out(IndexedSpace& space) {
  int moved = 0;
  for (int d = 0; d < space.rank; ++d) {
    if (space.axes[d].table == 0) continue;
    std::rotate(space.axes + moved++, space.axes + d, space.axes + d + 1);
  }
  return moved;
}

// Only where a lane has one element do the registers allow two, and from compute capability 10.0
// not even there. What one block may have of shared memory is about what a multiprocessor has.
int blocks_per_multiprocessor(const PartitionedPlan& plan, const DeviceLimits& limits) {
  if (plan.row.vector != 1 || limits.major_capability >= 10) return 1;
  const int bytes = partition_static_bytes(1) + (int{sizeof(uint32_t)} << plan.place_bits);
  return 2 * bytes <= limits.block_shared_bytes ? 2 : 1;
}

}  // namespace

std::optional<PartitionedPlan> plan_partitioned(IndexedSpace space, Dtype dtype,
                                                const Reduction& reduction, bool has_groups,
                                                const DeviceLimits& limits, const Tuning& tuning) {
  space.coalesce();
  const Axis axis = take_row(space);
  PartitionedPlan plan{
      .source = space.direct, .table = space.table, .dtype = dtype, .reduction = reduction};
  // While there is a thread for each element, a run of short rows ends sooner without vectors.
  int64_t points = axis.size;
  for (const Axis& each : std::span(space.axes, space.rank)) points *= each.size;
  const bool has_spare_threads = axis.size <= kMaxPartitionLanes &&
                                 points <= int64_t{limits.multiprocessors} * kPartitionThreads;
  plan.row = has_spare_threads
                 ? Row(axis, 1)
                 : cut_row(axis, widest_vector(space, axis), dtype, reduction.op, plan.spread);
  plan.row.lanes_log2 = std::min(plan.row.lanes_log2, log2_floor(kMaxPartitionLanes));
  plan.tiles = FastDivisor(ceil_div<int64_t>(plan.row.columns, plan.row.lanes()));

  const int group_axes = has_groups ? move_groups_out(space) : 0;
  if (const auto whole = walk_of(space); !whole || !whole->is_narrow()) return std::nullopt;
  int64_t groups = 1;
  for (int d = 0; d < group_axes; ++d) {
    groups *= space.axes[d].size;
    plan.group_strides_bytes[space.rank - 1 - d] = std::exchange(space.axes[d].table, 0);
  }
  plan.key_bytes = reduce_to_units(space, &Axis::table, space.steps);
  plan.walk = walk_of(space).value_or(Walk{});
  const int64_t rows = plan.walk.items / groups;
  const int64_t keys = plan.walk.last_table_offset() + 1;
  if (rows > std::min<int64_t>(kMaxGroupRows, tuning.partition_max_group_rows) ||
      keys > kMaxNarrowOffset) {
    return std::nullopt;
  }
  plan.groups = groups;
  plan.group_rows = rows;
  plan.place_bits = log2_ceil(rows);

  const Walk& walk = plan.walk;
  plan.keys_are_entries = groups == 1 && walk.rank == 1 && walk.lists.count == 1 &&
                          walk.index[0][0] == 1 && walk.table[0] == 0 && walk.steps[0] == 1;

  // Each partition reads the group's indices again, so there are only enough for one wave of
  // blocks, and no two of a tile on one multiprocessor. An odd count spreads strided keys evenly.
  const int64_t wave = limits.multiprocessors * blocks_per_multiprocessor(plan, limits);
  const int64_t most = std::max<int64_t>(wave / (groups * plan.tiles.value()), 1);
  const int64_t wanted = std::min(
      {ceil_div(rows, tuning.partition_block_rows), most, keys, int64_t{limits.multiprocessors}});
  const int64_t fewest = ceil_div<int64_t>(keys, kPaddingWord >> plan.place_bits);
  if (fewest > most) return std::nullopt;
  const int64_t partitions = std::max((wanted - 1) | 1, fewest);
  const int64_t teams = kPartitionThreads / plan.row.lanes();
  plan.partitions = FastDivisor(partitions);
  plan.block_groups = partitions > 1 ? 1 : std::clamp<int64_t>(teams >> plan.place_bits, 1, groups);

  const int64_t blocks =
      ceil_div<int64_t>(groups, plan.block_groups) * partitions * plan.tiles.value();
  if (blocks > kMaxBlocks) return std::nullopt;
  plan.grid = {static_cast<unsigned>(blocks), kPartitionThreads};
  return plan;
}

}  // namespace surefoot::kernels::indexing
