// A thread walks down its strip, and keeps the source rows that the next output needs again.

#include "kernels/resampling/launch.h"
#include "kernels/resampling/position.cuh"

namespace surefoot::kernels::resampling {
namespace {

template <class Index>
__device__ __forceinline__ Index nearest(const SampleAxis& axis, Index output) {
  if (axis.filter == Filter::kIdentity) return output;
  return min(floor_of<Index>(position_of<float>(axis, output)), Index(axis.input - 1));
}

// The two inputs of a linear filter, and the second one's weight.
template <class Acc, class Index>
struct Taps {
  __device__ __forceinline__ Taps(const SampleAxis& axis, Index output) {
    const Acc position = fmax(position_of<Acc>(axis, output), Acc(0));
    first = min(floor_of<Index>(position), Index(axis.input - 1));
    second = min(first + 1, Index(axis.input - 1));
    weight = position - floor(position);
  }

  template <class Values>
  __device__ __forceinline__ Values blend(Values low, const Values& high) const {
#pragma unroll
    for (int i = 0; i < sizeof(low.elements) / sizeof(Acc); ++i) {
      low.elements[i] = (1 - weight) * low.elements[i] + weight * high.elements[i];
    }
    return low;
  }

  Index first;
  Index second;
  Acc weight;
};

template <class Own>
__device__ __forceinline__ void repeat_pixels(const UpsamplePlan& plan, const Own& strip) {
  using Index = Own::Index;
  const auto column = strip.at(plan.source, nearest(plan.axes[kDepth], strip.z), 0,
                               nearest(plan.axes[kWidth], strip.x));
  auto target = strip.own(plan.target);
  Pack<typename Own::Element, Own::kSize> pixel{};
  Index held = -1;
#pragma unroll 1
  for (Index row = strip.row; row < strip.row_end; ++row) {
    const Index y = nearest(plan.axes[kHeight], row);
    if (y != held) pixel = column.moved(y * plan.source.step_bytes[kHeight]).load();
    held = y;
    target.store(pixel);
    target.address += plan.target.step_bytes[kHeight];
  }
}

template <class Own>
__device__ __forceinline__ void interpolate(const UpsamplePlan& plan, const Own& strip) {
  using Index = Own::Index;
  using Values = Sums<typename Own::Element, Own::kSize>;
  using Linear = Taps<typename Values::Value, Index>;
  const Extents& steps = plan.source.step_bytes;
  const Linear across(plan.axes[kWidth], strip.x);
  const Linear through(plan.axes[kDepth], strip.z);
  const auto column = strip.at(plan.source, through.first, 0, across.first);
  const int64_t right = across.second != across.first ? steps[kWidth] : 0;
  const auto line_at = [&](int64_t offset) {
    const auto left = column.moved(offset);
    return across.blend(Values::of(left.load()), Values::of(left.moved(right).load()));
  };
  const auto row_at = [&](Index y) {
    const Values front = line_at(y * steps[kHeight]);
    if (plan.axes[kDepth].filter == Filter::kIdentity) return front;
    const int64_t behind = through.second != through.first ? steps[kDepth] : 0;
    return through.blend(front, line_at(y * steps[kHeight] + behind));
  };

  auto target = strip.own(plan.target);
  if (plan.axes[kHeight].filter == Filter::kIdentity) return target.store(row_at(0).rounded());
  Linear down(plan.axes[kHeight], strip.row);
  Values top = row_at(down.first);
  Values bottom = row_at(down.second);
#pragma unroll 1
  for (Index row = strip.row + 1;; ++row) {
    target.store(down.blend(top, bottom).rounded());
    if (row == strip.row_end) return;
    target.address += plan.target.step_bytes[kHeight];
    const Linear next(plan.axes[kHeight], row);
    if (next.first != down.first) {
      top = next.first == down.second ? bottom : row_at(next.first);
      bottom = row_at(next.second);
    }
    down = next;
  }
}

template <class Own>
__global__ void __launch_bounds__(kTeamThreads, Own::min_blocks(4))
    upsample(const __grid_constant__ UpsamplePlan plan) {
  const Own strip(plan);
  if (!strip.exists) return;
  if (plan.axes[kWidth].filter == Filter::kLinear) {
    interpolate(plan, strip);
  } else {
    repeat_pixels(plan, strip);
  }
}

}  // namespace

cudaError_t launch(const UpsamplePlan& plan, cudaStream_t stream) {
  return launch_walk([]<class Own>(std::type_identity<Own>) { return upsample<Own>; }, stream,
                     plan);
}

}  // namespace surefoot::kernels::resampling
