// The kernel of a SharedStripPlan. threadIdx.x picks the strip, and threadIdx.y the rows in it.

#include "kernels/pooling/launch.h"
#include "kernels/pooling/window_strip.cuh"

namespace surefoot::kernels::pooling {
namespace {

template <class A, bool kOneBatch>
__global__ void __launch_bounds__(kSharedStripThreads, 2)
    share_strips(const __grid_constant__ SharedStripPlan plan) {
  using Index = typename A::Index;
  using Sum = typename A::Sum;
  extern __shared__ uint4 row_sum_words[];

  const Index number = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  const bool active = number < Index(plan.count);
  const Strip<A, kOneBatch> strip(plan, active ? number : 0);
  const Intervals& taps = plan.layout.rows.taps;
  const Index first = taps[strip.rows.begin].begin;
  const Index end = active ? taps[strip.rows.end - 1].end : first;
  const auto row_sum = [&](Index row) -> Sum& {
    return reinterpret_cast<Sum*>(
        row_sum_words)[static_cast<unsigned>(row - first) * blockDim.x + threadIdx.x];
  };

#pragma unroll 1
  for (Index row = first + threadIdx.y; row < end; row += blockDim.y) {
    row_sum(row) = strip.sum_of_row(row);
  }
  __syncthreads();
  if (!active) return;
#pragma unroll 1
  for (Index row = strip.rows.begin + threadIdx.y; row < strip.rows.end; row += blockDim.y) {
    const Interval<Index> own = taps[row];
    Sum sum{};
#pragma unroll 4
    for (Index tap = own.begin; tap < own.end; ++tap) sum.add(row_sum(tap));
    strip.store(row, sum);
  }
}

}  // namespace

cudaError_t launch(const SharedStripPlan& plan, cudaStream_t stream) {
  const dim3 threads(plan.block_strips, plan.grid.threads / plan.block_strips);
  with_loader(plan.layout.dtype, plan.layout.load, [&]<class A>(A) {
    const auto kernel = plan.one_batch ? share_strips<A, true> : share_strips<A, false>;
    kernel<<<plan.grid.blocks, threads, plan.shared_bytes, stream>>>(plan);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::pooling
