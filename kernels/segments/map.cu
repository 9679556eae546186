// The kernel of a SegmentMapPlan.

#include "kernels/faults/report.cuh"
#include "kernels/segments/access.cuh"
#include "kernels/segments/launch.h"

namespace surefoot::kernels::segments {
namespace {

// A map loads a batch of rows when it is constructed, and then gives the result for each. It keeps
// what it needs of the segment that was last selected, which is usually the next row's too. The
// rows and the ids that it is given are all valid.

template <class Group>
class SumGradient {
 public:
  using Value = typename Group::Value;
  static constexpr int kBatch = map_batch(RowMap::kSumGradient);

  __device__ __forceinline__ SumGradient(const SegmentOperands& operands, const Group& group,
                                         const int (& /*rows*/)[kBatch], const int (&ids)[kBatch])
      : grad_(group.load(operands.grad, ids)) {}

  __device__ __forceinline__ void select(const SegmentOperands& operands, const Group& /*group*/,
                                         int id) {
    if (const int32_t* starts = operands.forward_starts)
      share_ = Value{1} / segment_size(starts, id);
  }

  __device__ __forceinline__ typename Group::Sum operator()(int row) const {
    typename Group::Sum result{};
    result.add(grad_[row], share_);
    return result;
  }

 private:
  typename Group::template Rows<kBatch> grad_;
  Value share_ = 1;
};

template <class Group>
class MaxGradient {
 public:
  using Sum = typename Group::Sum;
  using Winners = typename Group::Winners;
  static constexpr int kBatch = map_batch(RowMap::kMaxGradient);

  __device__ __forceinline__ MaxGradient(const SegmentOperands& operands, const Group& group,
                                         const int (&rows)[kBatch], const int (&ids)[kBatch])
      : grad_(group.load(operands.grad, ids)), rows_(rows) {}

  __device__ __forceinline__ void select(const SegmentOperands& operands, const Group& group,
                                         int id) {
    winners_ = group.template load_statistic<Winners>(operands.winners, id);
  }

  __device__ __forceinline__ Sum operator()(int row) const {
    Sum result = Sum::of(grad_[row]);
#pragma unroll
    for (int i = 0; i < Group::kVectorSize; ++i) {
      if (winners_.elements[i] != rows_[row]) result.elements[i] = 0;
    }
    return result;
  }

 private:
  typename Group::template Rows<kBatch> grad_;
  const int (&rows_)[kBatch];
  Winners winners_;
};

template <class Group>
class Normalize {
 public:
  using Sum = typename Group::Sum;
  using Value = typename Group::Value;
  static constexpr int kBatch = map_batch(RowMap::kNormalize);

  __device__ __forceinline__ Normalize(const SegmentOperands& operands, const Group& group,
                                       const int (&rows)[kBatch], const int (& /*ids*/)[kBatch])
      : x_(group.load(operands.x, rows)),
        weight_(group.load_affine(operands.weight, 1)),
        bias_(group.load_affine(operands.bias, 0)) {}

  __device__ __forceinline__ void select(const SegmentOperands& operands, const Group& group,
                                         int id) {
    mean_ = group.load_statistic(operands.mean, id);
    scale_ = group.load_statistic(operands.rstd, id);
#pragma unroll
    for (int i = 0; i < Group::kVectorSize; ++i) scale_.elements[i] *= weight_.elements[i];
  }

  __device__ __forceinline__ Sum operator()(int row) const {
    Sum result;
#pragma unroll
    for (int i = 0; i < Group::kVectorSize; ++i) {
      const Value centred = static_cast<Value>(x_[row][i]) - mean_.elements[i];
      result.elements[i] = centred * scale_.elements[i] + bias_.elements[i];
    }
    return result;
  }

 private:
  typename Group::template Rows<kBatch> x_;
  Sum weight_, bias_, mean_, scale_;
};

// With n the normalized x, and means over the segment:
// weight * rstd * (grad - mean(grad) - n * mean(grad * n)).
template <class Group>
class NormalizeGradient {
 public:
  using Sum = typename Group::Sum;
  using Value = typename Group::Value;
  static constexpr int kBatch = map_batch(RowMap::kNormalizeGradient);

  __device__ __forceinline__ NormalizeGradient(const SegmentOperands& operands, const Group& group,
                                               const int (&rows)[kBatch],
                                               const int (& /*ids*/)[kBatch])
      : x_(group.load(operands.x, rows)),
        grad_(group.load(operands.grad, rows)),
        weight_(group.load_affine(operands.weight, 1)) {}

  __device__ __forceinline__ void select(const SegmentOperands& operands, const Group& group,
                                         int id) {
    const Value share = Value{1} / segment_size(operands.forward_starts, id);
    scale_ = group.load_statistic(operands.rstd, id);
    slope_ = group.load_statistic(operands.grad_sums, 2 * int64_t{id});
#pragma unroll
    for (int i = 0; i < Group::kVectorSize; ++i) {
      slope_.elements[i] *= scale_.elements[i] * share;
      scale_.elements[i] *= weight_.elements[i];
    }
    mean_ = group.load_statistic(operands.mean, id);
    mean_grad_ = group.load_statistic(operands.grad_sums, 2 * int64_t{id} + 1);
#pragma unroll
    for (Value& value : mean_grad_.elements) value *= share;
  }

  __device__ __forceinline__ Sum operator()(int row) const {
    Sum result;
#pragma unroll
    for (int i = 0; i < Group::kVectorSize; ++i) {
      const Value centred = static_cast<Value>(x_[row][i]) - mean_.elements[i];
      const Value explained = mean_grad_.elements[i] + centred * slope_.elements[i];
      result.elements[i] = (static_cast<Value>(grad_[row][i]) - explained) * scale_.elements[i];
    }
    return result;
  }

 private:
  typename Group::template Rows<kBatch> x_, grad_;
  Sum weight_, mean_, mean_grad_, slope_, scale_;
};

// A block takes consecutive rows, and its members take them in turn.
template <class Group, template <class> class Map>
__global__ void __launch_bounds__(
    kTeamThreads, (segment_blocks<Group, !std::is_same_v<Map<Group>, SumGradient<Group>>>()))
    map_rows(const __grid_constant__ SegmentMapPlan plan, const FaultSlot slot) {
  constexpr int kBatch = Map<Group>::kBatch;
  const auto [member, tile_group] = plan.tile_groups.divmod(threadIdx.x);
  const auto [row_block, tile] = plan.channels.tiles.divmod(blockIdx.x);
  const Group group(plan.channels, tile * static_cast<int>(plan.tile_groups.value()) + tile_group);
  const int members = plan.members;
  const int first = member < members ? row_block * members * kBatch + member : plan.rows;

  bool bad = false;
  int ids[kBatch];
  load_ids(plan.ids, first, members, ids, bad);
  int rows[kBatch];
#pragma unroll
  for (int i = 0; i < kBatch; ++i) rows[i] = min(first + i * members, plan.rows - 1);

  Map<Group> map(plan.operands, group, rows, ids);
#pragma unroll
  for (int i = 0; i < kBatch; ++i) {
    if (first + i * members >= plan.rows) break;
    if (i == 0 || ids[i] != ids[i - 1]) map.select(plan.operands, group, ids[i]);
    group.store(plan.operands.result, first + i * members, map(i));
  }
  report_if(bad, &plan.ids, 1, slot);
}

}  // namespace

cudaError_t launch(const SegmentMapPlan& plan, FaultSlot slot, cudaStream_t stream) {
  with_channel_group(plan.channels, [&]<class Group>(std::type_identity<Group>) {
    auto kernel = map_rows<Group, SumGradient>;
    if (plan.map == RowMap::kMaxGradient) kernel = map_rows<Group, MaxGradient>;
    if (plan.map == RowMap::kNormalize) kernel = map_rows<Group, Normalize>;
    if (plan.map == RowMap::kNormalizeGradient) kernel = map_rows<Group, NormalizeGradient>;
    kernel<<<plan.grid.blocks, plan.grid.threads, 0, stream>>>(plan, slot);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::segments
