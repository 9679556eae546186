// A thread takes one point of the target in a group of planes, and lanes take adjacent points. Most
// points have one tap.

#include "kernels/common/dtype.cuh"
#include "kernels/copies/launch.h"

namespace surefoot::kernels::copies {
namespace {

constexpr int kTapsInFlight = 3;

// Along one axis, the source elements that were copied from a target's, numbered from `begin` to
// `end`. Number 0 is its own place, which a crop may have removed.
template <class Int>
struct Taps {
  Int begin = 0;
  Int end = 1;
  Int step_before = 0;  // in elements
  Int step_after = 0;

  __device__ __forceinline__ static Taps of(Edge edge, const FoldAxis& axis, Int target) {
    const auto source_size = static_cast<Int>(axis.source_size);
    const auto stride = static_cast<Int>(axis.source_stride);
    const Int to_last = static_cast<Int>(axis.size) - 1 - target;
    const Int own = target + static_cast<Int>(axis.lead);
    if (edge == Edge::kClamp) {
      const Int begin = target == 0 ? -own : max(-own, Int{0});
      const Int end = to_last == 0 ? source_size - own : min(source_size - own, Int{1});
      return {begin, end, stride, stride};
    }
    // The two mirror images, of which an end of the axis lacks one.
    const Int low = own - 2 * target;
    const Int high = own + 2 * to_last;
    const Int begin = -1 + (low < 0 || target == 0) + (own < 0) + (high < 0);
    const Int end =
        2 - (high >= source_size || to_last == 0) - (own >= source_size) - (low >= source_size);
    return {begin, end, 2 * target * stride, 2 * to_last * stride};
  }

  __device__ __forceinline__ Int count() const { return end - begin; }

  __device__ __forceinline__ Int operator[](Int tap) const {
    return tap * (tap < 0 ? step_before : step_after);
  }
};

// Offsets are in elements.
template <class Int>
struct Point {
  Int source = 0;  // of tap 0 in its first plane
  Int target = 0;
  Taps<Int> taps[kMaxFoldRank];
};

// The last group of planes overlaps the one before it, so that every group is whole. Two threads
// then store the same sums.
template <int kPlanes, class Int>
__device__ __forceinline__ Point<Int> locate(const FoldPlan& plan, std::make_unsigned_t<Int> item) {
  const Fold& fold = plan.fold;
  Point<Int> point;
  const auto move = [&](const FoldAxis& axis, Int coordinate) {
    point.source +=
        (coordinate + static_cast<Int>(axis.lead)) * static_cast<Int>(axis.source_stride);
    point.target += coordinate * static_cast<Int>(axis.target_stride);
  };
#pragma unroll
  for (int a = 0; a < kMaxFoldRank; ++a) {
    if (a != 0 && a >= fold.rank) break;
    const auto [rest, coordinate] = plan.sizes[a].divmod(item);
    item = rest;
    point.taps[a] = Taps<Int>::of(fold.edge, fold.axes[a], coordinate);
    move(fold.axes[a], coordinate);
  }
  const auto [sample, group] = plan.plane_groups.divmod(item);
  move(fold.planes,
       min(static_cast<Int>(group) * kPlanes, static_cast<Int>(fold.planes.size) - kPlanes));
  move(fold.batch, sample);
  return point;
}

template <class T, int kPlanes, class Int>
__device__ __forceinline__ void add_taps(const Fold& fold, Point<Int> point,
                                         Accumulator<T> (&sums)[kPlanes]) {
  auto& [inner, middle, outer] = point.taps;
  if (middle.count() > inner.count()) {  // only the inner loop's loads are in flight together
    const Taps<Int> longer = middle;
    middle = inner;
    inner = longer;
  }
#pragma unroll 1
  for (Int z = outer.begin; z < outer.end; ++z) {
#pragma unroll 1
    for (Int y = middle.begin; y < middle.end; ++y) {
      const Int line = point.source + outer[z] + middle[y];
#pragma unroll 1
      for (Int x = inner.begin; x < inner.end; x += kTapsInFlight) {
        T values[kTapsInFlight][kPlanes];
#pragma unroll
        for (int tap = 0; tap < kTapsInFlight; ++tap) {
          if (tap != 0 && x + tap >= inner.end) break;
          const T* address = reinterpret_cast<const T*>(fold.source) + (line + inner[x + tap]);
#pragma unroll
          for (int i = 0; i < kPlanes; ++i) values[tap][i] = address[i * fold.planes.source_stride];
        }
#pragma unroll
        for (int tap = 0; tap < kTapsInFlight; ++tap) {
          if (tap != 0 && x + tap >= inner.end) break;
#pragma unroll
          for (int i = 0; i < kPlanes; ++i) sums[i] += static_cast<Accumulator<T>>(values[tap][i]);
        }
      }
    }
  }
}

template <class Int>
__device__ __forceinline__ Int count_taps(const Point<Int>& point) {
  Int count = 1;
#pragma unroll
  for (const Taps<Int>& taps : point.taps) count *= max(taps.count(), Int{0});
  return count;
}

// The 64-bit form needs twice the registers.
template <class T, int kPlanes, class Int>
__global__ __launch_bounds__(
    kFoldThreads, half_occupancy(kFoldThreads) * 4 /
                      sizeof(Int)) void fold_taps(const __grid_constant__ FoldPlan plan) {
  using Item = std::make_unsigned_t<Int>;
  const Item item = Item{blockIdx.x} * kFoldThreads + threadIdx.x;
  if (item >= static_cast<Item>(plan.items)) return;
  const Point<Int> point = locate<kPlanes, Int>(plan, item);
  if (plan.max_taps != 0 && count_taps(point) > plan.max_taps) return;
  Accumulator<T> sums[kPlanes] = {};
  add_taps<T>(plan.fold, point, sums);
  T* target = reinterpret_cast<T*>(plan.fold.target) + point.target;
#pragma unroll
  for (int i = 0; i < kPlanes; ++i) {
    target[i * plan.fold.planes.target_stride] = static_cast<T>(sums[i]);
  }
}

}  // namespace

cudaError_t launch(const FoldPlan& plan, cudaStream_t stream) {
  with_floating(plan.fold.dtype, [&](auto element) {
    using T = decltype(element);
    constexpr int kGroup = planes_in_group(sizeof(T));
    auto* kernel = plan.narrow ? fold_taps<T, 1, int32_t> : fold_taps<T, 1, int64_t>;
    if (plan.planes_per_thread == kGroup) kernel = fold_taps<T, kGroup, int32_t>;
    if (plan.planes_per_thread == kPlanesInSmallGroup) {
      kernel = fold_taps<T, kPlanesInSmallGroup, int32_t>;
    }
    kernel<<<plan.grid.blocks, plan.grid.threads, 0, stream>>>(plan);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::copies
