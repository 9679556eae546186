// The gradient of a max pool is a gather, so no index can send a write out of bounds.

#include "kernels/common/planes.cuh"
#include "kernels/faults/report.cuh"
#include "kernels/pooling/launch.h"

namespace surefoot::kernels::pooling {
namespace {

template <class Own>
__global__ void __launch_bounds__(kTeamThreads, Own::min_blocks(3))
    max_pool_gradient(const __grid_constant__ MaxGradientPlan plan, KernelCheck check) {
  using Index = Own::Index;
  using Values = Sums<typename Own::Element, Own::kSize>;
  constexpr int kSharedRows = sizeof(Values) > 4 * sizeof(float) ? 2 : 4;
  if (is_shut(check)) return;
  const Own strip(plan);
  const auto& [depth, height, width] = plan.axes;
  const Extents& steps = plan.source.step_bytes;
  const Extents& index_steps = plan.indices.step_bytes;
  const auto row_size = Index(plan.target_sizes[kWidth]);

  const Interval<Index> slices = depth.readers(strip.z);
  Interval<Index> columns = width.readers(strip.x);
  columns.begin += strip.column_member * Index(width.reader_step);
  const Index column_step = strip.column_members * Index(width.reader_step);
  const Index row_step = strip.row_members * Index(height.reader_step);
  const auto corner = strip.at(plan.source, 0, 0, columns.begin);
  const auto index_corner = strip.template at<int64_t>(plan.indices, 0, 0, columns.begin);

  auto target = strip.own(plan.target);
  const int rows_at_once = plan.shares_rows ? kSharedRows : 1;
#pragma unroll 1
  for (Index row = strip.row; row < strip.row_end; row += rows_at_once) {
    const int count = static_cast<int>(min(Index(rows_at_once), strip.row_end - row));
    const Index top = (strip.z * Index(plan.target_sizes[kHeight]) + row) * row_size + strip.x;
    Interval<Index> rows[kSharedRows] = {};
    Values sums[kSharedRows] = {};
    Index end = 0;
#pragma unroll
    for (int r = 0; r < kSharedRows; ++r) {
      if (r >= count) continue;  // with a second way out, nvcc leaves it rolled from 10.0 on
      rows[r] = height.readers(row + r);
      end = rows[r].end;
    }
#pragma unroll 1
    for (Index z = slices.begin; z < slices.end; z += Index(depth.reader_step)) {
#pragma unroll 1
      for (Index y = rows[0].begin + strip.row_member * Index(height.reader_step); y < end;
           y += row_step) {
        auto pixel = corner.moved(z * steps[kDepth] + y * steps[kHeight]);
        auto indices = index_corner.moved(z * index_steps[kDepth] + y * index_steps[kHeight]);
#pragma unroll 1
        for (Index x = columns.begin; x < columns.end; x += column_step) {
          const Values gradient = Values::of(pixel.load());
          const Pack<int64_t, Own::kSize> wide = indices.load();
          pixel.address += column_step * steps[kWidth];
          indices.address += column_step * index_steps[kWidth];
#pragma unroll
          for (int r = 0; r < kSharedRows; ++r) {
            if (!rows[r].holds(y)) continue;
#pragma unroll
            for (int i = 0; i < Own::kSize; ++i) {
              if (static_cast<Index>(wide[i]) == top + r * row_size) {
                sums[r].elements[i] += gradient.elements[i];
              }
            }
          }
        }
      }
    }
    if (plan.team.member_bits > 0) sum_over_team(sums[0], plan.team);
#pragma unroll
    for (int r = 0; r < kSharedRows && r < count && strip.writes; ++r) {
      target.store(sums[r].rounded());
      target.address += plan.target.step_bytes[kHeight];
    }
  }
}

template <class T>
__global__ void __launch_bounds__(kTeamThreads, resident_blocks(4, 2))
    add_stray_gradients(const __grid_constant__ StrayPlan plan, KernelCheck check) {
  if (is_shut(check)) return;
  const Strip<T, PlaneVector::kSingle> strip(plan);
#pragma unroll 1
  for (int64_t row = strip.row; row < strip.row_end && strip.exists; ++row) {
    int64_t index = strip.template at<int64_t>(plan.indices, strip.z, row, strip.x).load()[0];
    if (index < 0) continue;
    bool was_gathered = true;
    bool is_empty = false;
    const auto take = [&](PlaneDim d, int64_t output) {
      const MaxAxis& axis = plan.axes[d];
      const Interval<int64_t> window = axis.window(output);
      const int64_t input = take_digit(index, plan.input_sizes[d]);
      was_gathered &= window.holds(input) && axis.past_tap(input - window.begin) == 0;
      is_empty |= window.size() <= 0;
      return input;
    };
    const int64_t x = take(kWidth, strip.x);
    const int64_t y = take(kHeight, row);
    const int64_t z = take(kDepth, strip.z);
    if (was_gathered || is_empty || index != 0) continue;  // the last is beyond the plane
    atomicAdd(reinterpret_cast<T*>(strip.at(plan.source, z, y, x).address),
              strip.at(plan.target, strip.z, row, strip.x).load()[0]);
  }
}

}  // namespace

cudaError_t launch(const MaxGradientPlan& plan, KernelCheck check, cudaStream_t stream) {
  return launch_walk([]<class Own>(std::type_identity<Own>) { return max_pool_gradient<Own>; },
                     stream, plan, check);
}

cudaError_t launch(const StrayPlan& plan, KernelCheck check, cudaStream_t stream) {
  with_floating(plan.dtype, [&]<class T>(T) {
    add_stray_gradients<T><<<plan.blocks, kTeamThreads, 0, stream>>>(plan, check);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::pooling
