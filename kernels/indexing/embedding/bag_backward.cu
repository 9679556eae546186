// `bag_of` is whatever the caller passes as the forward pass's. So it is read through the checked
// loader too, but an entry that names no bag is only skipped.

#include "kernels/faults/report.cuh"
#include "kernels/indexing/embedding/row_sum.cuh"

namespace surefoot::kernels::indexing {
namespace {

__device__ __forceinline__ int64_t bag_or_none(const IndexList& bag_of, int64_t position) {
  bool not_a_fault = false;
  return bag_of.index_at(position, not_a_fault);
}

template <class T>
__global__ __launch_bounds__(kEmbeddingThreads, half_occupancy(kEmbeddingThreads)) void bag_rows(
    const __grid_constant__ BagRows plan) {
  using Acc = Accumulator<T>;
  const uint32_t entry = blockIdx.x * kEmbeddingThreads + threadIdx.x;
  if (entry >= static_cast<uint32_t>(plan.count) || plan.rows[entry] == kNoRow) return;
  const int64_t position = plan.rows[entry];
  const int64_t bag = bag_or_none(plan.bag_of, position);
  plan.rows[entry] = bag == kNoIndex ? kNoRow : static_cast<uint32_t>(bag);
  if (bag == kNoIndex) return;

  Acc scale = 1;
  if (plan.weights.data != nullptr) {
    scale = *reinterpret_cast<const T*>(plan.weights.data + position * plan.weights.stride_bytes);
  }
  if (plan.mode == BagMode::kMean) {
    scale /= static_cast<Acc>(plan.bag_sizes.load(plan.bag_sizes.offset_of(bag)));
  }
  reinterpret_cast<Acc*>(plan.scales)[entry] = scale;
}

template <class T>
__global__
__launch_bounds__(kEmbeddingThreads, half_occupancy(kEmbeddingThreads)) void sample_weight_gradient(
    const __grid_constant__ SampleWeightGradient plan, FaultSlot slot) {
  using Acc = Accumulator<T>;
  const int64_t position = own_warp();
  if (position >= plan.indices.entries) return;
  bool bad = false;
  const int64_t row = plan.indices.index_at(position, bad);
  const int64_t bag = bag_or_none(plan.bag_of, position);
  const Acc dot = fold_row(
      row != kNoIndex && bag != kNoIndex ? plan.columns : 0,
      [&](int64_t column) {
        return static_cast<Acc>(element_at<T>(plan.table, row, column)) *
               static_cast<Acc>(element_at<T>(plan.gradient, bag, column));
      },
      [](Acc a, Acc b) { return a + b; });
  if (threadIdx.x % kWarpSize == 0)
    reinterpret_cast<T*>(plan.output)[position] = static_cast<T>(dot);
  report_if(bad, &plan.indices, 1, slot);
}

}  // namespace

cudaError_t launch(const BagRows& plan, cudaStream_t stream) {
  const auto blocks = static_cast<unsigned>(ceil_div<int64_t>(plan.count, kEmbeddingThreads));
  with_floating(plan.dtype, [&](auto element) {
    bag_rows<decltype(element)><<<blocks, kEmbeddingThreads, 0, stream>>>(plan);
  });
  return cudaGetLastError();
}

cudaError_t launch(const SampleWeightGradient& plan, FaultSlot slot, cudaStream_t stream) {
  const unsigned blocks = blocks_for_warps(plan.indices.entries);
  with_floating(plan.dtype, [&](auto element) {
    sample_weight_gradient<decltype(element)><<<blocks, kEmbeddingThreads, 0, stream>>>(plan, slot);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::indexing
