// The kernel of a SegmentMapPlan.

#include "kernels/common/fault.cuh"
#include "kernels/pooling/launch.h"
#include "kernels/pooling/segment_access.cuh"

namespace surefoot::kernels::inline pooling {
namespace {

// A map loads a batch of rows when it is constructed, and then gives the result for each. The rows
// and the ids that it is given are all valid.

template <class Group>
class MeanGradient {
 public:
  __device__ __forceinline__ MeanGradient(const SegmentOperands& operands, const Group& group,
                                          const int (& /*rows*/)[kRowBatch],
                                          const int (&ids)[kRowBatch])
      : starts_(operands.forward_starts) {
    group.load(operands.grad, ids, grad_);
  }

  __device__ __forceinline__ typename Group::Sum operator()(int row, int id) const {
    typename Group::Sum result{};
    result.add(grad_[row], typename Group::Value{1} / segment_size(starts_, id));
    return result;
  }

 private:
  const int32_t* starts_;
  typename Group::Row grad_[kRowBatch];
};

template <class Group>
class Normalize {
 public:
  using Sum = typename Group::Sum;
  using Value = typename Group::Value;

  __device__ __forceinline__ Normalize(const SegmentOperands& operands, const Group& group,
                                       const int (&rows)[kRowBatch],
                                       const int (& /*ids*/)[kRowBatch])
      : operands_(operands), group_(group) {
    group.load(operands.x, rows, x_);
    weight_ = group.load_affine(operands.weight, 1);
    bias_ = group.load_affine(operands.bias, 0);
  }

  __device__ __forceinline__ Sum operator()(int row, int id) const {
    const Sum mean = group_.load_statistic(operands_.mean, id);
    const Sum rstd = group_.load_statistic(operands_.rstd, id);
    Sum result;
#pragma unroll
    for (int i = 0; i < Group::kLanes; ++i) {
      const Value normalized = (static_cast<Value>(x_[row][i]) - mean.lane[i]) * rstd.lane[i];
      result.lane[i] = normalized * weight_.lane[i] + bias_.lane[i];
    }
    return result;
  }

 private:
  const SegmentOperands& operands_;
  const Group& group_;
  typename Group::Row x_[kRowBatch];
  Sum weight_, bias_;
};

// With n the normalized x, and means over the segment:
// weight * rstd * (grad - mean(grad) - n * mean(grad * n)).
template <class Group>
class NormalizeGradient {
 public:
  using Sum = typename Group::Sum;
  using Value = typename Group::Value;

  __device__ __forceinline__ NormalizeGradient(const SegmentOperands& operands, const Group& group,
                                               const int (&rows)[kRowBatch],
                                               const int (& /*ids*/)[kRowBatch])
      : operands_(operands), group_(group) {
    group.load(operands.x, rows, x_);
    group.load(operands.grad, rows, grad_);
    weight_ = group.load_affine(operands.weight, 1);
  }

  __device__ __forceinline__ Sum operator()(int row, int id) const {
    const Sum mean = group_.load_statistic(operands_.mean, id);
    const Sum rstd = group_.load_statistic(operands_.rstd, id);
    const Sum times_normalized = group_.load_statistic(operands_.grad_sums, 2 * int64_t{id});
    const Sum plain = group_.load_statistic(operands_.grad_sums, 2 * int64_t{id} + 1);
    const Value share = Value{1} / segment_size(operands_.forward_starts, id);
    Sum result;
#pragma unroll
    for (int i = 0; i < Group::kLanes; ++i) {
      const Value normalized = (static_cast<Value>(x_[row][i]) - mean.lane[i]) * rstd.lane[i];
      const Value explained = (plain.lane[i] + normalized * times_normalized.lane[i]) * share;
      result.lane[i] =
          (static_cast<Value>(grad_[row][i]) - explained) * rstd.lane[i] * weight_.lane[i];
    }
    return result;
  }

 private:
  const SegmentOperands& operands_;
  const Group& group_;
  typename Group::Row x_[kRowBatch], grad_[kRowBatch];
  Sum weight_;
};

// A block takes consecutive rows, and its members take them in turn. A row with a bad id is NaN.
// Its registers allow less than half occupancy, but a batch keeps 64 bytes in flight for each
// thread.
template <class Group, template <class> class Map>
__global__ void __launch_bounds__(kTeamThreads, 2)
    map_rows(const __grid_constant__ SegmentMapPlan plan, const FaultSlot fault) {
  const auto [member, tile_group] = plan.tile_groups.divmod(threadIdx.x);
  const auto [row_block, tile] = plan.channels.tiles.divmod(blockIdx.x);
  const Group group(plan.channels, tile * static_cast<int>(plan.tile_groups.value()) + tile_group);
  const int members = plan.members;
  const int first = member < members ? row_block * members * kRowBatch + member : plan.rows;

  bool bad = false;
  int ids[kRowBatch];
  load_ids(plan.ids, first, members, ids, bad);
  int rows[kRowBatch];
  int valid_ids[kRowBatch];
#pragma unroll
  for (int i = 0; i < kRowBatch; ++i) {
    rows[i] = min(first + i * members, plan.rows - 1);
    valid_ids[i] = max(ids[i], 0);
  }

  const Map<Group> map(plan.operands, group, rows, valid_ids);
#pragma unroll
  for (int i = 0; i < kRowBatch; ++i) {
    if (first + i * members >= plan.rows) break;
    typename Group::Sum result = map(i, valid_ids[i]);
#pragma unroll
    for (auto& value : result.lane) value = ids[i] == kNoIndex ? NAN : value;
    group.store(plan.operands.result, rows[i], result);
  }
  report_if(bad, &plan.ids, 1, fault);
}

}  // namespace

cudaError_t launch(const SegmentMapPlan& plan, FaultSlot fault, cudaStream_t stream) {
  with_channel_group(plan.channels, [&]<class Group>(std::type_identity<Group>) {
    auto kernel = map_rows<Group, MeanGradient>;
    if (plan.map == RowMap::kNormalize) kernel = map_rows<Group, Normalize>;
    if (plan.map == RowMap::kNormalizeGradient) kernel = map_rows<Group, NormalizeGradient>;
    kernel<<<plan.grid.blocks, plan.grid.threads, 0, stream>>>(plan, fault);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::inline pooling
