#include "kernels/copies/border_plan.h"

#include <algorithm>
#include <array>

namespace surefoot::kernels::copies {
namespace {

// Adjacent points of a warp, so that its loads use whole sectors.
constexpr int kMinPointBits = 3;

// Of the target and of the source. A crop may leave either empty.
struct Extent {
  int64_t first_point;
  int64_t points;
  int64_t first_tap;
  int64_t taps;
};

std::array<Extent, kStretches> extents_of(const FoldAxis& axis) {
  const int64_t last = axis.size - 1;
  if (last == 0) return {Extent{0, 1, 0, axis.source_size}};
  const int64_t middle = std::max<int64_t>(1, -axis.lead);
  const int64_t middle_end = std::min(last, axis.source_size - axis.lead);
  const int64_t last_tap = std::max<int64_t>(last + axis.lead, 0);
  return {Extent{0, 1, 0, std::clamp<int64_t>(axis.lead + 1, 0, axis.source_size)},
          Extent{middle, std::max<int64_t>(middle_end - middle, 0), middle + axis.lead, 1},
          Extent{last, 1, last_tap, std::max<int64_t>(axis.source_size - last_tap, 0)}};
}

}  // namespace

std::optional<BorderPlan> plan_borders(const Fold& fold, const Tuning& tuning) {
  if (fold.edge != Edge::kClamp) return {};
  std::array<Extent, kStretches> extents[kMaxFoldRank];
  int64_t most_taps = 1;
  for (int a = 0; a < kMaxFoldRank; ++a) {
    extents[a] = extents_of(fold.axes[a]);
    most_taps *= std::ranges::max(extents[a], {}, &Extent::taps).taps;
  }
  if (most_taps <= tuning.fold_max_own_taps || most_taps > int64_t{1} << kLaunchBits) return {};

  BorderPlan plan{.fold = fold,
                  .max_own_taps = static_cast<int>(tuning.fold_max_own_taps),
                  .planes = FastDivisor(fold.planes.size),
                  .grid = {0, kBorderThreads}};
  Border* next = plan.borders;
  for (int number = 0; number < std::ssize(plan.borders); ++number) {
    Border border{};
    int64_t points = fold.planes.size * fold.batch.size;
    int64_t taps = 1;
    for (int a = 0, rest = number; a < kMaxFoldRank; ++a, rest /= kStretches) {
      border.stretches[a] = rest % kStretches;
      points *= extents[a][border.stretches[a]].points;
      taps *= extents[a][border.stretches[a]].taps;
    }
    if (points == 0 || taps <= plan.max_own_taps) continue;
    for (int a = 0; a < kMaxFoldRank; ++a) {
      const Extent& extent = extents[a][border.stretches[a]];
      plan.stretches[a][border.stretches[a]] = {FastDivisor(extent.points),
                                                FastDivisor(extent.taps),
                                                extent.first_tap * fold.axes[a].source_stride,
                                                extent.first_point * fold.axes[a].target_stride};
    }
    const int64_t row_points = extents[0][border.stretches[0]].points;
    border.has_adjacent_taps = row_points == 1;
    border.team_bits = std::min(log2_ceil(ceil_div<int64_t>(taps, kBorderTapsInFlight)),
                                kBorderThreadBits - std::min(log2_ceil(row_points), kMinPointBits));
    plan.grid.blocks += ceil_div<int64_t>(points << border.team_bits, kBorderThreads);
    border.end_block = plan.grid.blocks;
    *next++ = border;
  }
  if (plan.grid.blocks == 0) return {};
  return plan;
}

}  // namespace surefoot::kernels::copies
