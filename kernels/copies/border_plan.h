// The part of a fold where replication padding is wide, so that a point on the target's surface has
// too many taps for one thread. A team of threads sums them.
#pragma once

#include <optional>

#include "kernels/copies/fold_plan.h"

namespace surefoot::kernels::copies {

inline constexpr int kBorderThreadBits = 8;
inline constexpr int kBorderThreads = 1 << kBorderThreadBits;
inline constexpr int kBorderTapsInFlight = 8;

// The first point of an axis, those in its middle, or the last.
struct Stretch {
  FastDivisor points;
  FastDivisor taps;       // of each point
  int64_t source_offset;  // of the first point's first tap, in elements
  int64_t target_offset;
};
inline constexpr int kStretches = 3;

// A face, an edge or a corner, in every plane: one stretch of each axis.
struct Border {
  uint32_t end_block;
  uint8_t stretches[kMaxFoldRank];
  uint8_t team_bits;
  bool has_adjacent_taps;  // whether a team's threads are adjacent, or a warp's points are
};

struct BorderPlan {
  Fold fold;
  int max_own_taps;  // it takes the points that have more
  FastDivisor planes;
  Stretch stretches[kMaxFoldRank][kStretches];
  Border borders[kStretches * kStretches * kStretches];
  Grid grid;
};

// Empty if no point needs a team, or if one has too many taps to count in 32 bits.
std::optional<BorderPlan> plan_borders(const Fold& fold, const Tuning& tuning);

}  // namespace surefoot::kernels::copies
