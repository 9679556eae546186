// The gradient of reflection and replication padding, which folds the border back onto the
// elements that it was copied from. Each of those gathers its own *taps*, in a fixed order.
#pragma once

#include "kernels/common/dtype.h"
#include "kernels/common/fast_divisor.h"
#include "kernels/common/grid.h"
#include "kernels/copies/copy.h"

namespace surefoot::kernels::copies {

inline constexpr int kFoldThreads = 128;
inline constexpr int kMaxFoldRank = 3;
// Finding the taps costs more than adding them, so a thread adds the same ones in several planes.
constexpr int planes_in_group(int element_bytes) { return element_bytes < 8 ? 8 : 4; }
inline constexpr int kPlanesInSmallGroup = 3;  // where there are fewer, as in one colour image

// The source is the padded gradient. Strides are in elements of `Fold::dtype`.
struct FoldAxis {
  int64_t size = 1;  // in the target
  int64_t source_stride = 0;
  int64_t target_stride = 0;
  int64_t source_size = 1;
  int64_t lead = 0;  // the source coordinate of the target's first element
};

struct Fold {
  std::byte* target;
  const std::byte* source;
  Dtype dtype;
  Edge edge;  // kClamp or kMirror
  int rank;
  FoldAxis axes[kMaxFoldRank];  // from the innermost
  FoldAxis planes;
  FoldAxis batch;
};

struct FoldPlan {
  Fold fold;
  FastDivisor sizes[kMaxFoldRank];
  FastDivisor plane_groups;
  int planes_per_thread;  // 1, or a whole group if `narrow`
  bool narrow;            // whether positions and coordinates fit 32 bits
  int64_t items;
  int max_taps;  // unless it is 0, a point with more is left to a BorderPlan
  Grid grid;
};

FoldPlan plan_fold(Fold fold, int max_taps, const Tuning& tuning);

}  // namespace surefoot::kernels::copies
