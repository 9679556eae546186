#include "kernels/copies/fold_plan.h"

#include <cstdlib>

namespace surefoot::kernels::copies {
namespace {

// Leaves as many planes as it can along one axis.
void gather_planes(FoldAxis& planes, FoldAxis& batch, int group) {
  if (batch.source_stride_bytes == planes.size * planes.source_stride_bytes &&
      batch.target_stride_bytes == planes.size * planes.target_stride_bytes) {
    planes.size *= std::exchange(batch.size, 1);
  } else if (planes.size < group && batch.size > planes.size) {
    std::swap(planes, batch);
  }
}

}  // namespace

FoldPlan plan_fold(Fold fold, const Tuning& tuning) {
  const int group = planes_in_group(size_of(fold.dtype));
  gather_planes(fold.planes, fold.batch, group);
  FoldPlan plan{.fold = fold, .max_own_taps = tuning.fold_max_own_taps};
  int64_t points = fold.batch.size;
  int64_t reach = 0;
  for (int a = 0; a < fold.rank; ++a) {
    const FoldAxis& axis = fold.axes[a];
    plan.sizes[a] = FastDivisor(axis.size);
    points *= axis.size;
    reach = std::max(reach, 2 * axis.size + axis.source_size + std::abs(axis.lead));
  }
  int per_thread = fold.planes.size >= tuning.fold_min_grouped_planes ? group : 1;
  const int64_t items = points * ceil_div<int64_t>(fold.planes.size, per_thread);
  plan.narrow = std::max(reach, items) <= max_launch_items(tuning);
  plan.planes_per_thread = per_thread = plan.narrow ? per_thread : 1;
  plan.plane_groups = FastDivisor(ceil_div<int64_t>(fold.planes.size, per_thread));
  plan.items = points * plan.plane_groups.value();
  plan.grid = {static_cast<unsigned>(ceil_div<int64_t>(plan.items, kFoldThreads)), kFoldThreads};
  return plan;
}

}  // namespace surefoot::kernels::copies
