#include "kernels/indexing/atomic_plan.h"

namespace surefoot::kernels::inline indexing {
namespace {

constexpr int kVectorAtomicsCapability = 9;

// A warp takes at least this many turns, to spread the cost of locating its rows. Unmeasured.
constexpr int kMinTurns = 8;
constexpr int64_t kTileColumns = 128;

}  // namespace

std::optional<AtomicPlan> plan_atomic(IndexedSpace& space, Dtype dtype, const Reduction& reduction,
                                      const DeviceLimits& limits) {
  space.sort_axes();
  space.coalesce();
  const bool has_row = space.rank > 0 && !space.axes[space.rank - 1].is_indexed();
  const Axis axis = has_row ? space.remove(space.rank - 1) : kNoRowAxis;
  const bool by_fours = dtype == Dtype::kFloat && reduction.op == Reduce::kSum &&
                        limits.major_capability >= kVectorAtomicsCapability &&
                        widest_vector(space, axis) == 4;
  const Row row(axis, by_fours ? 4 : 1);
  const std::optional<Walk> walk = walk_of(space);
  if (!walk) return std::nullopt;

  const int64_t tile =
      std::min(row.columns, round_up(ceil_div(row.columns, kMaxBlocksY), kTileColumns));
  const int64_t tiles = ceil_div(row.columns, tile);

  // More rows to a warp merge more duplicates, so take all that still leave the device full.
  const int64_t resident_warps = limits.resident_threads() / kWarpSize;
  const auto fewest = std::min<int64_t>(ceil_div<int64_t>(kMinTurns * kWarpSize, tile), kWarpSize);
  const auto rows_per_warp = static_cast<int>(
      std::clamp<int64_t>(walk->items * tiles / resident_warps, fewest, kWarpSize));
  const int64_t warps = ceil_div<int64_t>(walk->items, rows_per_warp);
  const int64_t blocks = ceil_div<int64_t>(warps, kAtomicThreads / kWarpSize);
  if (blocks > kMaxBlocks || tile * kWarpSize > kMaxNarrowOffset) return std::nullopt;
  return AtomicPlan{
      .walk = *walk,
      .dense = space.dense,
      .table = space.table,
      .dtype = dtype,
      .reduction = reduction,
      .gate = Gate::kNone,
      .narrow = walk->is_narrow(),
      .row = row,
      .rows_per_warp = rows_per_warp,
      .tile = FastDivisor(tile),
      .grid = {static_cast<unsigned>(blocks), kAtomicThreads},
      .column_blocks = static_cast<unsigned>(tiles),
  };
}

}  // namespace surefoot::kernels::inline indexing
