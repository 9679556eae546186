#include "kernels/indexing/scatter/atomic_plan.h"

namespace surefoot::kernels::indexing {
namespace {

constexpr int kVectorAtomicsCapability = 9;

// Adding a float in shared memory is a loop, which a warp repeats whenever another gets in first.
constexpr int64_t kMaxBinCopies = 4;

// `space` no longer has the row's axis.
bool has_quads(const IndexedSpace& space, const Axis& row, Dtype dtype) {
  Alignment table;
  table.add(space.table);
  for (int d = 0; d < space.rank; ++d) table.add(space.axes[d].table);
  for (int k = 0; k < space.lists.count; ++k) table.add(space.steps[k]);
  return accumulator_of(dtype) == Dtype::kFloat && row.size % 4 == 0 &&
         row.table == sizeof(float) && table.word_bytes() == 4 * sizeof(float) &&
         row.direct == size_of(dtype) && space.alignment().word_bytes() >= 4 * size_of(dtype);
}

// More rows to a block merge more duplicates, so take all that still leave the device full.
int rows_per_warp_for(int64_t row_tiles, int64_t tile, const DeviceLimits& limits,
                      const Tuning& tuning) {
  const int64_t resident_warps = limits.resident_threads() / kWarpSize;
  auto fewest =
      std::min<int64_t>(ceil_div<int64_t>(tuning.atomic_min_turns * kWarpSize, tile), kWarpSize);
  // With fewer than two blocks to a multiprocessor, a warp's own time decides.
  const int64_t blocks = row_tiles / (fewest * (kAtomicThreads / kWarpSize));
  if (blocks < 2 * int64_t{limits.multiprocessors}) fewest = ceil_div<int64_t>(fewest, 2);
  return static_cast<int>(std::clamp<int64_t>(row_tiles / resident_warps, fewest, kWarpSize));
}

AtomicSinglesPlan plan_singles(const AtomicOperands& operands, const DeviceLimits& limits,
                               const Tuning& tuning) {
  const int64_t items = operands.walk.items;
  const int element_bytes = size_of(accumulator_of(operands.dtype));
  const int64_t bins = operands.walk.last_table_offset() / element_bytes + 1;
  if (operands.reduction.op == Reduce::kSum && bins <= kMaxBinnedBytes / element_bytes &&
      items >= bins * tuning.atomic_min_items_per_bin) {
    // A block takes at least as many items as it has bins to add.
    const int64_t block_items = std::max<int64_t>(kBinnedTurnItems, bins);
    const auto blocks = std::min<int64_t>(ceil_div(items, block_items), 2 * limits.multiprocessors);
    return {operands,
            static_cast<int>(bins),
            static_cast<int>(std::min(kMaxBinnedBytes / (bins * element_bytes), kMaxBinCopies)),
            kSinglesPerThread,
            {static_cast<unsigned>(blocks), kBinnedThreads}};
  }
  // A thread's items are merged one after another, which shows if there are threads to spare.
  const bool is_short =
      operands.reduction.op == Reduce::kSum && 2 * items <= limits.resident_threads();
  const int thread_items = is_short ? 1 : kSinglesPerThread;
  const auto blocks = ceil_div<int64_t>(items, kAtomicThreads * thread_items);
  return {operands, 0, 0, thread_items, {static_cast<unsigned>(blocks), kAtomicThreads}};
}

}  // namespace

std::optional<AtomicSinglesPlan> plan_owned_bins(IndexedSpace space, int64_t table_elements,
                                                 Dtype dtype, const Reduction& reduction,
                                                 const DeviceLimits& limits, const Tuning& tuning) {
  const bool is_half = accumulator_of(dtype) != dtype;
  if (!is_half || reduction.op != Reduce::kSum || reduction.needs_counts()) return std::nullopt;
  space.sort_axes();
  int64_t slices = 1;
  for (int d = 0; d < space.rank; ++d) {  // the outer axes, for as long as they tile the table
    if (space.axes[d].table * space.axes[d].size * slices != table_elements * size_of(dtype)) break;
    slices *= space.axes[d].size;
  }
  space.coalesce();
  const std::optional<Walk> walk = walk_of(space);
  if (table_elements == 0 || !walk || !walk->is_narrow()) return std::nullopt;
  const int64_t bins = table_elements / slices;
  const int64_t items = walk->items / slices;
  const int64_t fitting = kMaxBinnedBytes / int{sizeof(float)} / bins;
  const bool leaves_device_idle = items > kBinnedTurnItems && 2 * slices < limits.multiprocessors;
  const bool is_sparse = bins > items * tuning.staged_elements_per_row;
  const bool needs_merging = items >= bins * tuning.atomic_min_items_per_bin;
  if (fitting == 0 || leaves_device_idle || is_sparse || needs_merging) return std::nullopt;
  const int64_t share = ceil_div<int64_t>(slices, limits.multiprocessors);
  const auto taken = std::clamp<int64_t>(std::min(kBinnedTurnItems / items, share), 1, fitting);
  const AtomicOperands operands{*walk, space.direct, space.table, dtype, reduction};
  const Grid grid{static_cast<unsigned>(ceil_div(slices, taken)), kBinnedThreads};
  return {{operands, static_cast<int>(taken * bins), 1, kSinglesPerThread, grid, taken * items}};
}

std::optional<AtomicPlan> plan_atomic(IndexedSpace& space, Dtype dtype, const Reduction& reduction,
                                      const DeviceLimits& limits, const Tuning& tuning) {
  space.sort_axes();
  space.coalesce();
  const bool has_row = space.rank > 0 && !space.axes[space.rank - 1].is_indexed();
  const Axis axis = has_row ? space.remove(space.rank - 1) : kNoRowAxis;
  const std::optional<Walk> walk = walk_of(space);
  if (!walk) return std::nullopt;
  const AtomicOperands operands{*walk, space.direct, space.table, dtype, reduction};
  if (!has_row && walk->is_narrow()) return plan_singles(operands, limits, tuning);

  // The extreme of a half type waits for each compare-and-swap, so a lane takes only one.
  const bool can_spread = reduction.op == Reduce::kSum || size_of(dtype) >= 4;
  Cell cell = Cell::kElement;
  if (reduction.op == Reduce::kSum && limits.major_capability >= kVectorAtomicsCapability &&
      has_quads(space, axis, dtype)) {
    cell = Cell::kQuad;
  } else if (can_spread && axis.size >= tuning.atomic_min_spread_elements) {
    cell = Cell::kSpread;
  }
  Spread spread;
  const Row row = cell == Cell::kSpread ? spread.cut(axis) : Row(axis, cell == Cell::kQuad ? 4 : 1);

  const int64_t tile = std::min(
      row.columns, round_up(ceil_div(row.columns, kMaxBlocksY), tuning.atomic_tile_columns));
  const int64_t tiles = ceil_div(row.columns, tile);
  const int rows_per_warp = rows_per_warp_for(walk->items * tiles, tile, limits, tuning);
  const int64_t warps = ceil_div<int64_t>(walk->items, rows_per_warp);
  const int64_t blocks = ceil_div<int64_t>(warps, kAtomicThreads / kWarpSize);
  if (blocks > kMaxBlocks || tile * kWarpSize > kMaxNarrowOffset) return std::nullopt;
  return AtomicRowsPlan{operands,
                        walk->is_narrow(),
                        cell,
                        row,
                        spread,
                        rows_per_warp,
                        FastDivisor(tile),
                        {static_cast<unsigned>(blocks), kAtomicThreads},
                        static_cast<unsigned>(tiles)};
}

}  // namespace surefoot::kernels::indexing
