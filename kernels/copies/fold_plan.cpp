#include "kernels/copies/fold_plan.h"

#include <cstdlib>
#include <utility>

namespace surefoot::kernels::copies {
namespace {

// Leaves as many planes as it can along one axis.
void gather_planes(FoldAxis& planes, FoldAxis& batch, int group) {
  if (batch.source_stride == planes.size * planes.source_stride &&
      batch.target_stride == planes.size * planes.target_stride) {
    planes.size *= std::exchange(batch.size, 1);
  } else if (planes.size < group && batch.size > planes.size) {
    std::swap(planes, batch);
  }
}

// Bounds what the axis adds to any coordinate or offset that the kernel computes.
int64_t reach_of(const FoldAxis& axis) {
  if (axis.source_size == 1 && axis.size == 1 && axis.lead == 0) return 0;
  const int64_t length = std::max(axis.size + std::abs(axis.lead), axis.source_size);
  return length * std::max({axis.source_stride, axis.target_stride, int64_t{1}});
}

}  // namespace

FoldPlan plan_fold(Fold fold, int max_taps, const Tuning& tuning) {
  const int group = planes_in_group(size_of(fold.dtype));
  gather_planes(fold.planes, fold.batch, group);
  FoldPlan plan{.fold = fold, .max_taps = max_taps};
  int64_t points = fold.batch.size;
  int64_t reach = reach_of(fold.planes) + reach_of(fold.batch);
  for (int a = 0; a < fold.rank; ++a) {
    const FoldAxis& axis = fold.axes[a];
    plan.sizes[a] = FastDivisor(axis.size);
    points *= axis.size;
    reach += reach_of(axis);
  }
  int per_thread = 1;
  for (const int planes : {kPlanesInSmallGroup, group}) {
    if (fold.planes.size >= planes) per_thread = planes;
  }
  const int64_t items = points * ceil_div<int64_t>(fold.planes.size, per_thread);
  plan.narrow = std::max(reach, items) <= max_launch_items(tuning);
  plan.planes_per_thread = per_thread = plan.narrow ? per_thread : 1;
  plan.plane_groups = FastDivisor(ceil_div<int64_t>(fold.planes.size, per_thread));
  plan.items = points * plan.plane_groups.value();
  plan.grid = {static_cast<unsigned>(ceil_div<int64_t>(plan.items, kFoldThreads)), kFoldThreads};
  return plan;
}

}  // namespace surefoot::kernels::copies
