// LossSums are taken within each block and then over the blocks, in a fixed order, with no atomics.

#include <cub/block/block_reduce.cuh>

#include "kernels/common/dtype.cuh"
#include "kernels/indexing/launch.h"
#include "kernels/indexing/walk.cuh"

namespace surefoot::kernels::indexing {
namespace {

template <class Acc>
struct LossSums {
  Acc loss;
  Acc weight;
  Acc bad_labels;

  __device__ LossSums operator+(const LossSums& other) const {
    return {loss + other.loss, weight + other.weight, bad_labels + other.bad_labels};
  }
};

template <class T>
__device__ __forceinline__ T& element(std::byte* base, uint64_t offset = 0) {
  return *reinterpret_cast<T*>(base + offset);
}

// Calls visit(at, weight, is_bad) for each of the thread's labels. `weight` is 0 if it is unusable.
template <class T, class Visit>
__device__ __forceinline__ void for_each_label(const Loss& loss, bool& bad, Visit visit) {
#pragma unroll 1
  for (uint64_t item = uint64_t{blockIdx.x} * kLossThreads + threadIdx.x;
       item < static_cast<uint64_t>(loss.walk.items); item += uint64_t{gridDim.x} * kLossThreads) {
    bool is_bad = false;
    const auto at = locate_one<Ignored::kPossible>(loss.walk, item, is_bad);
    Accumulator<T> weight = at.usable[0] ? 1 : 0;
    const auto [weights, stride_bytes] = loss.class_weights;
    if (at.usable[0] && weights != nullptr) {
      weight = *reinterpret_cast<const T*>(weights + at.index[0] * stride_bytes);
    }
    visit(at, weight, is_bad);
    bad |= is_bad;
  }
}

// The result is in thread 0.
template <class Acc>
__device__ __forceinline__ LossSums<Acc> block_sum(LossSums<Acc> sums) {
  using Reduce = cub::BlockReduce<LossSums<Acc>, kLossThreads>;
  __shared__ typename Reduce::TempStorage storage;
  return Reduce(storage).Sum(sums);
}

template <class T>
__device__ __forceinline__ void store_result(const Loss& loss, LossSums<Accumulator<T>> sums) {
  // A mean of nothing is NaN, as in stock, unless bad labels are among those that were left out.
  const bool is_mean = loss.reduction == LossReduction::kMean;
  if (is_mean && sums.weight == 0 && sums.bad_labels != 0) sums.weight = 1;
  element<T>(loss.direct) = static_cast<T>(is_mean ? sums.loss / sums.weight : sums.loss);
  element<T>(loss.total_weight) = static_cast<T>(sums.weight);
}

template <class T>
__global__ __launch_bounds__(kLossThreads,
                             4) void nll_forward(const __grid_constant__ LossForward plan,
                                                 KernelCheck check) {
  using Acc = Accumulator<T>;
  const Loss& loss = plan.loss;
  gated(check, loss.walk.lists, [&](bool& bad, auto is_open) {
    if (!is_open()) return;
    const bool reduces = loss.reduction != LossReduction::kNone;
    LossSums<Acc> sums{};
    for_each_label<T>(loss, bad, [&](const auto& at, Acc weight, bool is_bad) {
      Acc value = 0;
      if (at.usable[0]) value = -weight * static_cast<Acc>(element<T>(loss.table, at.table[0]));
      if (!reduces) element<T>(loss.direct, at.direct[0]) = static_cast<T>(value);
      sums = sums + LossSums<Acc>{value, weight, static_cast<Acc>(is_bad)};
    });
    if (reduces) sums = block_sum(sums);
    if (threadIdx.x != 0) return;
    if (!reduces) {
      if (blockIdx.x == 0) element<T>(loss.total_weight) = static_cast<T>(Acc{});
    } else if (gridDim.x == 1) {
      store_result<T>(loss, sums);
    } else {
      reinterpret_cast<LossSums<Acc>*>(plan.partials)[blockIdx.x] = sums;
    }
  });
}

template <class T>
__global__ __launch_bounds__(kLossThreads,
                             4) void nll_total(const __grid_constant__ LossForward plan,
                                               KernelCheck check) {
  using Partial = LossSums<Accumulator<T>>;
  if (is_shut(check)) return;
  Partial sums{};
  for (unsigned block = threadIdx.x; block < plan.loss.grid.blocks; block += kLossThreads) {
    sums = sums + reinterpret_cast<const Partial*>(plan.partials)[block];
  }
  sums = block_sum(sums);
  if (threadIdx.x == 0) store_result<T>(plan.loss, sums);
}

template <class T>
__global__ __launch_bounds__(kLossThreads, half_occupancy(kLossThreads)) void nll_backward(
    const __grid_constant__ Loss loss, KernelCheck check) {
  using Acc = Accumulator<T>;
  gated(check, loss.walk.lists, [&](bool& bad, auto is_open) {
    if (!is_open()) return;
    const Acc divisor = loss.reduction == LossReduction::kMean
                            ? static_cast<Acc>(element<T>(loss.total_weight))
                            : Acc{1};
    for_each_label<T>(loss, bad, [&](const auto& at, Acc weight, bool /*is_bad*/) {
      if (!at.usable[0]) return;
      const auto upstream = static_cast<Acc>(element<T>(loss.direct, at.direct[0]));
      element<T>(loss.table, at.table[0]) = static_cast<T>(-weight * (upstream / divisor));
    });
  });
}

}  // namespace

cudaError_t launch(const LossForward& plan, KernelCheck check, cudaStream_t stream) {
  with_floating(plan.loss.dtype, [&](auto value) {
    using T = decltype(value);
    nll_forward<T><<<plan.loss.grid.blocks, kLossThreads, 0, stream>>>(plan, check);
    if (plan.partials != nullptr) nll_total<T><<<1, kLossThreads, 0, stream>>>(plan, check);
  });
  return cudaGetLastError();
}

cudaError_t launch(const LossBackward& plan, KernelCheck check, cudaStream_t stream) {
  with_floating(plan.dtype, [&]<class T>(T) {
    nll_backward<T><<<plan.grid.blocks, kLossThreads, 0, stream>>>(plan, check);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::indexing
