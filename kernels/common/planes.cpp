#include "kernels/common/planes.h"

#include <algorithm>
#include <utility>

#include "kernels/common/alignment.h"

namespace surefoot::kernels {
namespace {

int64_t volume_of(const Extents& sizes) { return sizes[kDepth] * sizes[kHeight] * sizes[kWidth]; }

// Whether `holds(planes, element_bytes)` for each operand that exists.
template <class Test>
bool all_operands(const PlaneOperands& operands, Test holds) {
  return holds(operands.source, size_of(operands.dtype)) &&
         holds(operands.target, size_of(operands.dtype)) &&
         (operands.indices.data == nullptr || holds(operands.indices, sizeof(int64_t)));
}

// The larger tensor decides.
bool is_channels_last(const PlaneOperands& operands) {
  const bool reads_more = volume_of(operands.source_sizes) > volume_of(operands.target_sizes);
  const Planes& larger = reads_more ? operands.source : operands.target;
  return operands.planes > 1 && larger.plane_bytes < std::ranges::max(larger.step_bytes);
}

void fold_batch(PlaneOperands& operands) {
  if (operands.planes == 1) {
    for (Planes* each : {&operands.source, &operands.target, &operands.indices}) {
      each->plane_bytes = each->batch_bytes;
    }
  }
  const auto continues = [&](const Planes& each, int64_t /*element_bytes*/) {
    return each.batch_bytes == each.plane_bytes * operands.planes;
  };
  if (all_operands(operands, continues)) operands.planes *= std::exchange(operands.batch, 1);
}

bool has_whole_words(const PlaneOperands& operands) {
  return operands.dtype != Dtype::kDouble &&
         all_operands(operands, [&](const Planes& each, int64_t element_bytes) {
           const auto [depth, height, width] = each.step_bytes;
           return each.plane_bytes == element_bytes &&
                  word_bytes_of(each.data, each.batch_bytes, depth, height, width,
                                operands.planes * element_bytes) == kMaxWordBytes;
         });
}

// Returns how many there are.
int64_t choose_vectors(PlaneWalk& walk, bool channels_last, bool is_wide) {
  int size = 1;
  if (!is_wide && channels_last && has_whole_words(walk)) {
    walk.vector = PlaneVector::kAdjacent;
    size = kMaxWordBytes / size_of(walk.dtype);
  } else if (!is_wide && walk.planes >= kSpreadPlanes) {
    walk.vector = PlaneVector::kSpread;
    size = kSpreadPlanes;
  }
  const bool interleaves = channels_last && walk.vector == PlaneVector::kSpread;
  walk.vector_step = interleaves ? 1 : size;
  walk.element_step = interleaves ? walk.planes / size : 1;
  walk.last_vector = walk.planes - 1 - (size - 1) * walk.element_step;
  return ceil_div(walk.last_vector, walk.vector_step) + 1;
}

void choose_team(PlaneWalk& walk, const Extents& box, int64_t items, int64_t wanted,
                 const Tuning& tuning) {
  TeamShape& team = walk.team;
  const int group_bits = std::min(log2_floor(walk.inner_vectors.value()), kMaxGroupBits);
  const auto can_grow = [&] {
    return group_bits + team.member_bits < kTeamBlockBits &&
           volume_of(box) >= 2 * team.members() * tuning.plane_min_taps_per_member;
  };
  // Lanes whose boxes lie far apart in a row would each read a sector of their own.
  const int64_t distance =
      std::min(box[kWidth], walk.source_sizes[kWidth] / walk.target_sizes[kWidth]);
  const int64_t coalescing =
      group_bits > 0 ? 1 : std::min<int64_t>(distance / tuning.plane_max_lane_distance, kWarpSize);
  while (can_grow() && (team.members() < coalescing || items * team.members() < wanted)) {
    const int row_bits = team.member_bits - walk.column_member_bits;
    const int64_t columns = box[kWidth] >> walk.column_member_bits;
    const int64_t rows = box[kHeight] >> row_bits;
    if (std::max(rows, columns) < 2) break;
    if (team.members() < coalescing || rows < 2) ++walk.column_member_bits;
    ++team.member_bits;
  }
  if (team.member_bits > 0) team.group_bits = group_bits;
}

PlaneWalk walk_for(const PlaneOperands& operands, const PlaneDemands& demands,
                   const DeviceLimits& limits, const Tuning& tuning) {
  PlaneWalk walk{operands};
  const auto [depths, rows, columns] = walk.target_sizes;
  const bool channels_last = is_channels_last(walk);
  if (!channels_last) fold_batch(walk);
  const bool is_wide =
      demands.is_wide ||
      std::max(volume_of(walk.source_sizes), volume_of(walk.target_sizes)) > kMaxNarrowPosition;
  const int64_t vectors = choose_vectors(walk, channels_last, is_wide);
  (channels_last ? walk.inner_vectors : walk.outer_vectors) = FastDivisor(vectors);

  const int64_t lines = walk.batch * vectors * depths * columns;
  const int64_t wanted =
      tuning.plane_min_warps_per_multiprocessor * kWarpSize * limits.multiprocessors;
  choose_team(walk, demands.box, lines * rows, wanted, tuning);
  while (walk.team.member_bits == 0 && walk.strip_rows < std::min(rows, tuning.plane_strip_rows) &&
         lines * ceil_div<int64_t>(rows, 2 * walk.strip_rows) >= wanted) {
    walk.strip_rows *= 2;
  }
  walk.shares_rows = demands.shares_rows && walk.strip_rows > 1;

  walk.columns = FastDivisor(columns);
  walk.strips = FastDivisor(ceil_div<int64_t>(rows, walk.strip_rows));
  walk.depths = FastDivisor(depths);
  walk.items = lines * walk.strips.value();
  walk.blocks = ceil_div<int64_t>(walk.items, kTeamThreads >> walk.team.member_bits);
  return walk;
}

}  // namespace

PlaneWalk plan_walk(const PlaneOperands& operands, const PlaneDemands& demands,
                    const DeviceLimits& limits, const Tuning& tuning) {
  PlaneWalk walk = walk_for(operands, demands, limits, tuning);
  if (walk.items <= kMaxNarrowPosition) return walk;
  return walk_for(operands, {demands.box, /*is_wide=*/true, demands.shares_rows}, limits, tuning);
}

}  // namespace surefoot::kernels
