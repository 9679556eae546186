// A thread takes one point of the target in a group of planes, and lanes take adjacent points. Most
// points have one tap. At the end of a row with a wide replicated border, the warp shares the taps.

#include "kernels/common/dtype.cuh"
#include "kernels/copies/launch.h"

namespace surefoot::kernels::copies {
namespace {

// The source coordinates that were copied from one of the target's, numbered from `begin` to `end`.
// Number 0 is its own place, which a crop may have removed.
template <class Int>
struct Taps {
  Int begin = 0;
  Int end = 1;
  Int centre = 0;
  Int step_before = 0;
  Int step_after = 0;

  __device__ __forceinline__ static Taps of(Edge edge, const FoldAxis& axis, Int target) {
    const auto source_size = static_cast<Int>(axis.source_size);
    const Int to_last = static_cast<Int>(axis.size) - 1 - target;
    const Int centre = target + static_cast<Int>(axis.lead);
    if (edge == Edge::kClamp) {
      const Int begin = target == 0 ? -centre : max(-centre, Int{0});
      const Int end = to_last == 0 ? source_size - centre : min(source_size - centre, Int{1});
      return {begin, end, centre, 1, 1};
    }
    // The two mirror images, of which an end of the axis lacks one.
    const Int low = centre - 2 * target;
    const Int high = centre + 2 * to_last;
    const Int begin = -1 + (low < 0 || target == 0) + (centre < 0) + (high < 0);
    const Int end =
        2 - (high >= source_size || to_last == 0) - (centre >= source_size) - (low >= source_size);
    return {begin, end, centre, 2 * target, 2 * to_last};
  }

  __device__ __forceinline__ Int count() const { return end - begin; }

  __device__ __forceinline__ Int operator[](Int tap) const {
    return centre + tap * (tap < 0 ? step_before : step_after);
  }
};

template <class Int>
struct Point {
  const std::byte* source;  // the start of its first plane
  std::byte* target;
  Int planes;  // from its first to the last of all
  Taps<Int> taps[kMaxFoldRank];
};

template <int kPlanes, class Int>
__device__ __forceinline__ Point<Int> locate(const FoldPlan& plan, std::make_unsigned_t<Int> item) {
  const Fold& fold = plan.fold;
  Point<Int> point{fold.source, fold.target};
#pragma unroll
  for (int a = 0; a < kMaxFoldRank; ++a) {
    if (a != 0 && a >= fold.rank) break;
    const auto [rest, coordinate] = plan.sizes[a].divmod(item);
    item = rest;
    point.taps[a] = Taps<Int>::of(fold.edge, fold.axes[a], coordinate);
    point.target += coordinate * fold.axes[a].target_stride_bytes;
  }
  const auto [sample, group] = plan.plane_groups.divmod(item);
  const auto plane = group * kPlanes;
  point.source += sample * fold.batch.source_stride_bytes + plane * fold.planes.source_stride_bytes;
  point.target += sample * fold.batch.target_stride_bytes + plane * fold.planes.target_stride_bytes;
  point.planes = static_cast<Int>(fold.planes.size) - plane;
  return point;
}

// Adds the point's taps: in each row, every `step`-th from the `first`.
template <class T, int kPlanes, class Int>
__device__ __forceinline__ void add_taps(const Fold& fold, const Point<Int>& point, int first,
                                         int step, Accumulator<T> (&sums)[kPlanes]) {
  const auto& [columns, rows, slices] = point.taps;
#pragma unroll 1
  for (Int z = slices.begin; z < slices.end; ++z) {
#pragma unroll 1
    for (Int y = rows.begin; y < rows.end; ++y) {
      const std::byte* row = point.source + slices[z] * fold.axes[2].source_stride_bytes +
                             rows[y] * fold.axes[1].source_stride_bytes;
#pragma unroll 1
      for (Int x = columns.begin + first; x < columns.end; x += step) {
        const std::byte* tap = row + columns[x] * fold.axes[0].source_stride_bytes;
        T values[kPlanes] = {};
#pragma unroll
        for (int i = 0; i < kPlanes; ++i, tap += fold.planes.source_stride_bytes) {
          if (i == 0 || i < point.planes) values[i] = *reinterpret_cast<const T*>(tap);
        }
#pragma unroll
        for (int i = 0; i < kPlanes; ++i) sums[i] += static_cast<Accumulator<T>>(values[i]);
      }
    }
  }
}

template <class T, int kPlanes, class Int>
__device__ __forceinline__ void store(const Fold& fold, const Point<Int>& point,
                                      const Accumulator<T> (&sums)[kPlanes]) {
  std::byte* target = point.target;
#pragma unroll
  for (int i = 0; i < kPlanes; ++i, target += fold.planes.target_stride_bytes) {
    if (i == 0 || i < point.planes) *reinterpret_cast<T*>(target) = static_cast<T>(sums[i]);
  }
}

template <class T, int kPlanes, class Int>
__global__ __launch_bounds__(kFoldThreads, half_occupancy(kFoldThreads)) void fold_borders(
    const __grid_constant__ FoldPlan plan) {
  using Item = std::make_unsigned_t<Int>;
  const Item item = Item{blockIdx.x} * kFoldThreads + threadIdx.x;
  const bool exists = item < static_cast<Item>(plan.items);
  const Point<Int> point = locate<kPlanes, Int>(plan, exists ? item : 0);
  const Int row_taps = point.taps[0].count();
  const bool is_shared =
      exists && row_taps > 3 && int64_t{row_taps} * point.taps[1].count() > plan.max_own_taps;
  unsigned shared = __ballot_sync(kWholeWarp, is_shared);
  if (exists && !is_shared) {
    Accumulator<T> sums[kPlanes] = {};
    add_taps<T>(plan.fold, point, 0, 1, sums);
    store<T>(plan.fold, point, sums);
  }

  const int lane = threadIdx.x % kWarpSize;
  for (; shared != 0; shared &= shared - 1) {
    const int owner = __ffs(static_cast<int>(shared)) - 1;
    const Point<Int> common = locate<kPlanes, Int>(plan, item - lane + owner);
    Accumulator<T> sums[kPlanes] = {};
    add_taps<T>(plan.fold, common, lane, kWarpSize, sums);
#pragma unroll 1
    for (int distance = 1; distance < kWarpSize; distance *= 2) {
#pragma unroll
      for (auto& sum : sums) sum += __shfl_xor_sync(kWholeWarp, sum, distance);
    }
    if (lane == owner) store<T>(plan.fold, common, sums);
  }
}

}  // namespace

cudaError_t launch(const FoldPlan& plan, cudaStream_t stream) {
  with_floating(plan.fold.dtype, [&](auto element) {
    using T = decltype(element);
    auto* kernel = !plan.narrow ? fold_borders<T, 1, int64_t>
                   : plan.planes_per_thread == 1
                       ? fold_borders<T, 1, int32_t>
                       : fold_borders<T, planes_in_group(sizeof(T)), int32_t>;
    kernel<<<plan.grid.blocks, plan.grid.threads, 0, stream>>>(plan);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::copies
