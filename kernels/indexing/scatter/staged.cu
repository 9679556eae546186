#include "kernels/faults/report.cuh"
#include "kernels/indexing/launch.h"
#include "kernels/indexing/scatter/reduction.cuh"

namespace surefoot::kernels::indexing {
namespace {

// An element that received nothing keeps its bits.
template <class T, bool kHasCounts>
__global__ __launch_bounds__(kAtomicThreads) void add_staged(AddStaged plan, KernelCheck check) {
  const uint32_t first = blockIdx.x * (kAtomicThreads * kStagedPerThread) + threadIdx.x;
  T* table = reinterpret_cast<T*>(plan.table) + first;
  T old[kStagedPerThread];
  float sums[kStagedPerThread] = {};
  uint32_t counts[kStagedPerThread] = {};
#pragma unroll
  for (int i = 0; i < kStagedPerThread; ++i) {
    const uint32_t element = first + i * kAtomicThreads;
    if (element >= plan.elements) continue;
    sums[i] = (plan.sums + first)[i * kAtomicThreads];
    old[i] = table[i * kAtomicThreads];
    if (kHasCounts) counts[i] = plan.counts[plan.row_elements.divide(element)];
  }
  if (is_shut(check)) return;
  const bool include_self = !kHasCounts || plan.reduction.include_self;
#pragma unroll
  for (int i = 0; i < kStagedPerThread; ++i) {
    if (kHasCounts ? counts[i] == 0 : sums[i] == 0) continue;
    float total = include_self ? static_cast<float>(old[i]) + sums[i] : sums[i];
    if (kHasCounts && plan.reduction.op == Reduce::kMean) {
      total = mean<T>(total, counts[i] + include_self);
    }
    table[i * kAtomicThreads] = total;
  }
}

}  // namespace

cudaError_t launch(const AddStaged& plan, KernelCheck check, cudaStream_t stream) {
  const auto for_half = [&]<class T>(T) {
    return plan.counts != nullptr ? add_staged<T, true> : add_staged<T, false>;
  };
  auto* kernel = plan.dtype == Dtype::kFloat  ? add_staged<float, true>
                 : plan.dtype == Dtype::kHalf ? for_half(__half{})
                                              : for_half(__nv_bfloat16{});
  kernel<<<plan.grid.blocks, plan.grid.threads, 0, stream>>>(plan, check);
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::indexing
