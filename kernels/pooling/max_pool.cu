// A thread finds the maximum of each source row in its columns once, for all the windows that hold
// that row. As on the CPU, a window gives its last NaN, or else the first of its largest elements.

#include "kernels/common/planes.cuh"
#include "kernels/pooling/launch.h"

namespace surefoot::kernels::pooling {
namespace {

template <class Own>
struct Maxima {
  using Index = Own::Index;
  using Values = Sums<typename Own::Element, Own::kSize>;

  __device__ __forceinline__ static Maxima all_at(const Values& values, Index index) {
    Maxima maxima{values};
#pragma unroll
    for (Index& each : maxima.indices) each = index;
    return maxima;
  }

  __device__ __forceinline__ static Maxima none(Index index) {
    Values lowest;
#pragma unroll
    for (auto& each : lowest.elements) each = -INFINITY;
    return all_at(lowest, index);
  }

  // Of elements that all come after those so far.
  __device__ __forceinline__ void append(const Maxima& later) {
#pragma unroll
    for (int i = 0; i < Own::kSize; ++i) {
      const auto value = later.values.elements[i];
      take_if((value > values.elements[i]) | (value != value), later, i);
    }
  }

  // Of elements in any order.
  __device__ __forceinline__ void add(const Maxima& other) {
#pragma unroll
    for (int i = 0; i < Own::kSize; ++i) {
      const auto own = values.elements[i];
      const auto theirs = other.values.elements[i];
      const bool is_earlier = other.indices[i] < indices[i];
      take_if(theirs != theirs ? own == own || !is_earlier
                               : theirs > own || (theirs == own && is_earlier),
              other, i);
    }
  }

  __device__ __forceinline__ void take_if(bool wins, const Maxima& other, int i) {
    values.elements[i] = wins ? other.values.elements[i] : values.elements[i];
    indices[i] = wins ? other.indices[i] : indices[i];
  }

  Values values;
  Index indices[Own::kSize];
};

template <class Own, bool kHasIndices, int kSharedRows>
__global__ void __launch_bounds__(kTeamThreads,
                                  kSharedRows > 1 ? resident_blocks(2, 1) : Own::min_blocks(3))
    max_pool(const __grid_constant__ MaxPoolPlan plan) {
  using Index = Own::Index;
  using Best = Maxima<Own>;
  constexpr int kBatch = kSharedRows > 1 ? kColumnBatch : 3;
  const Own strip(plan);
  const auto& [depth, height, width] = plan.axes;
  const Extents& steps = plan.source.step_bytes;
  const auto size = [&](PlaneDim d) { return Index(plan.source_sizes[d]); };
  const auto index_of = [&](Index z, Index y, Index x) {
    return (z * size(kHeight) + y) * size(kWidth) + x;
  };
  const auto inside = [&](Index tap, PlaneDim d) { return min(tap, size(d) - 1); };

  Interval<Index> slices = depth.window(strip.z);
  const Interval<Index> columns = width.window(strip.x);
  const Index first_column = columns.begin + strip.column_member * Index(width.dilation.value());
  const Index column_step = strip.column_members * Index(width.dilation.value());
  const Index row_step = strip.row_members * Index(height.dilation.value());
  if (first_column >= columns.end) slices.end = 0;
  const int first_count = columns_within<kBatch>(columns.end - first_column, column_step);
  const auto corner = strip.at(plan.source, 0, 0, first_column);

  auto target = strip.own(plan.target);
  auto indices = strip.template own<int64_t>(plan.indices);
#pragma unroll 1
  for (Index row = strip.row; row < strip.row_end; row += kSharedRows) {
    const int count = static_cast<int>(min(Index(kSharedRows), strip.row_end - row));
    Interval<Index> rows[kSharedRows] = {};
    Best best[kSharedRows];
    Index end = 0;
#pragma unroll
    for (int r = 0; r < kSharedRows && r < count; ++r) {
      rows[r] = height.window(row + r);
      end = rows[r].end;
      best[r] = Best::none(index_of(inside(slices.begin, kDepth), inside(rows[r].begin, kHeight),
                                    inside(columns.begin, kWidth)));
    }
#pragma unroll 1
    for (Index z = slices.begin; z < slices.end; z += Index(depth.dilation.value())) {
#pragma unroll 1
      for (Index y = rows[0].begin + strip.row_member * Index(height.dilation.value()); y < end;
           y += row_step) {
        auto pixel = corner.moved(z * steps[kDepth] + y * steps[kHeight]);
        const Index start = index_of(z, y, 0);
        Pack<typename Own::Element, Own::kSize> batch[kBatch];
        pixel.load(batch, first_count, column_step * steps[kWidth]);
        const auto at = [&](int i, Index x) {
          return Best::all_at(Best::Values::of(batch[i]), start + x + i * column_step);
        };
        Best line = at(0, first_column);
#pragma unroll
        for (int i = 1; i < kBatch && i < first_count; ++i) line.append(at(i, first_column));
#pragma unroll 1
        for (Index x = first_column + kBatch * column_step; x < columns.end;
             x += kBatch * column_step) {
          const int more = columns_within<kBatch>(columns.end - x, column_step);
          pixel.address += kBatch * column_step * steps[kWidth];
          pixel.load(batch, more, column_step * steps[kWidth]);
#pragma unroll
          for (int i = 0; i < kBatch && i < more; ++i) line.append(at(i, x));
        }
#pragma unroll
        for (int r = 0; r < kSharedRows && r < count; ++r) {
          if (r == 0 ? y < rows[r].end : rows[r].holds(y)) best[r].append(line);
        }
      }
    }
    if (kSharedRows == 1 && plan.team.member_bits > 0) {
      if constexpr (!kHasIndices) best[0] = Best::all_at(best[0].values, 0);
      sum_over_team(best[0], plan.team);
    }
#pragma unroll
    for (int r = 0; r < kSharedRows && r < count && strip.writes; ++r) {
      target.store(best[r].values.rounded());
      target.address += plan.target.step_bytes[kHeight];
      if constexpr (kHasIndices) {
        Pack<int64_t, Own::kSize> wide;
#pragma unroll
        for (int i = 0; i < Own::kSize; ++i) {
          wide[i] = static_cast<std::make_unsigned_t<Index>>(best[r].indices[i]);
        }
        indices.store(wide);
        indices.address += plan.indices.step_bytes[kHeight];
      }
    }
  }
}

}  // namespace

cudaError_t launch(const MaxPoolPlan& plan, cudaStream_t stream) {
  const auto choose = [&]<class Own>(std::type_identity<Own>) {
    const bool has_indices = plan.indices.data != nullptr;
    if constexpr (Own::kSize == kSpreadPlanes && sizeof(typename Own::Element) < sizeof(double)) {
      // Indices double the registers that a maximum takes.
      if (plan.shares_rows) return has_indices ? max_pool<Own, true, 2> : max_pool<Own, false, 4>;
    }
    return has_indices ? max_pool<Own, true, 1> : max_pool<Own, false, 1>;
  };
  return launch_walk(choose, stream, plan);
}

}  // namespace surefoot::kernels::pooling
