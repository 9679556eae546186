// A block takes some points of one border. The threads of a point's team take its taps in turn, and
// join their sums in a fixed order.

#include "kernels/common/dtype.cuh"
#include "kernels/copies/launch.h"

namespace surefoot::kernels::copies {
namespace {

// Of the threads whose numbers differ only in the bits of `team_mask`.
template <class Sum>
__device__ __forceinline__ Sum team_total(Sum sum, unsigned team_mask) {
  __shared__ Sum sums[kBorderThreads];
  for (; team_mask != 0; team_mask &= team_mask - 1) {
    sums[threadIdx.x] = sum;
    __syncthreads();
    sum += sums[threadIdx.x ^ (team_mask & (0 - team_mask))];
    __syncthreads();
  }
  return sum;
}

template <class T>
__global__ __launch_bounds__(kBorderThreads, resident_blocks(3, 2)) void fold_borders(
    const __grid_constant__ BorderPlan plan) {
  const Fold& fold = plan.fold;
  int number = 0;
  uint32_t first_block = 0;
#pragma unroll 1
  while (blockIdx.x >= plan.borders[number].end_block)
    first_block = plan.borders[number++].end_block;
  const Border& border = plan.borders[number];

  const uint32_t team = 1U << border.team_bits;
  const int point_bits = kBorderThreadBits - border.team_bits;
  const int team_shift = border.has_adjacent_taps ? 0 : point_bits;
  const int point_shift = border.has_adjacent_taps ? border.team_bits : 0;
  const uint32_t member = threadIdx.x >> team_shift & (team - 1);
  uint64_t point = (uint64_t{blockIdx.x - first_block} << point_bits) +
                   (threadIdx.x >> point_shift & ((1U << point_bits) - 1));

  const T* source = reinterpret_cast<const T*>(fold.source);
  T* target = reinterpret_cast<T*>(fold.target);
  const auto move = [&](const FoldAxis& axis, int64_t coordinate) {
    source += coordinate * axis.source_stride;
    target += coordinate * axis.target_stride;
  };
  FastDivisor taps[kMaxFoldRank];
  uint32_t count = 1;
#pragma unroll
  for (int a = 0; a < kMaxFoldRank; ++a) {
    const Stretch& stretch = plan.stretches[a][border.stretches[a]];
    const auto [rest, coordinate] = stretch.points.divmod(point);
    point = rest;
    source += stretch.source_offset;
    target += stretch.target_offset;
    move(fold.axes[a], coordinate);
    taps[a] = stretch.taps;
    count *= static_cast<uint32_t>(stretch.taps.value());
  }
  const auto [sample, plane] = plan.planes.divmod(point);
  move(fold.planes, plane);
  move(fold.batch, sample);
  const bool exists = sample < static_cast<uint64_t>(fold.batch.size);

  Accumulator<T> sum = 0;
#pragma unroll 1
  for (uint32_t first = member; exists && first < count; first += kBorderTapsInFlight * team) {
    T values[kBorderTapsInFlight] = {};
#pragma unroll
    for (int i = 0; i < kBorderTapsInFlight; ++i) {
      const uint32_t tap = first + i * team;
      const auto [row, x] = taps[0].divmod(tap);
      const auto [z, y] = taps[1].divmod(row);
      const int64_t offset = x * fold.axes[0].source_stride + y * fold.axes[1].source_stride +
                             z * fold.axes[2].source_stride;
      if (tap < count) values[i] = source[offset];
    }
#pragma unroll
    for (const T value : values) sum += static_cast<Accumulator<T>>(value);
  }
  sum = team_total(sum, (team - 1) << team_shift);
  if (exists && member == 0) *target = static_cast<T>(sum);
}

}  // namespace

cudaError_t launch(const BorderPlan& plan, cudaStream_t stream) {
  with_floating(plan.fold.dtype, [&](auto element) {
    fold_borders<decltype(element)><<<plan.grid.blocks, plan.grid.threads, 0, stream>>>(plan);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::copies
