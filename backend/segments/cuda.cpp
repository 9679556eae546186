// The segment ops on CUDA: group the rows, reduce each segment, and map each row.

#include "backend/lowering/sort.h"
#include "backend/segments/devices.h"
#include "kernels/faults/check_pass.h"
#include "kernels/segments/launch.h"

namespace surefoot::backend {
namespace {

using kernels::segments::RowMap;
using kernels::segments::SegmentOperands;
using kernels::segments::SegmentReduction;
using kernels::segments::Segments;

kernels::Dtype floating_dtype(const Tensor& tensor) {
  return dtype_of(tensor.scalar_type()).value_or(kernels::Dtype::kFloat);
}

SegmentOperands::Affine affine_of(const Tensor& values, const Tensor& x) {
  return {weights_of(values), values.defined() && values.scalar_type() != x.scalar_type()};
}

SegmentOperands operands_of(const NormTensors& norm, const Tensor& result) {
  return {.x = {matrix_of(norm.x)},
          .result = mutable_bytes_of(result),
          .mean = mutable_bytes_of(norm.mean),
          .rstd = mutable_bytes_of(norm.rstd),
          .weight = affine_of(norm.weight, norm.x)};
}

// Also checks every id and row.
Segments group(Call& call, const Membership& members, int32_t* starts) {
  Segments segments{.count = static_cast<int>(members.segments),
                    .entries = static_cast<int>(members.ids.numel()),
                    .starts = starts};
  if (segments.entries == 0) {
    call.device.fill_bytes(starts, 0, (members.segments + 1) * sizeof(int32_t));
  } else {
    const auto keys = plan_segment_keys(members.lists, segments, call.device.tuning());
    segments.pairs = sort_keys(call, keys, members.slot);
    call.device.launch(segments);
  }
  return segments;
}

Segments group(Call& call, const Membership& members) {
  return group(call, members, call.device.scratch<int32_t>(members.segments + 1));
}

void reduce(Call& call, SegmentReduction reduction, const Segments& segments,
            const SegmentOperands& operands, kernels::Dtype dtype, int64_t channels) {
  if (segments.count == 0 || channels == 0) return;
  auto plan = plan_segment_reduce(reduction, segments, operands, dtype, channels);
  plan.partials = call.device.scratch(plan.partials_bytes);
  call.device.launch(plan);
}

// `slot` is a default slot if `group` has checked the ids.
void map_rows(Call& call, RowMap map, const Membership& members, const SegmentOperands& operands,
              const Tensor& result, kernels::FaultSlot slot = {}) {
  if (result.numel() != 0 && members.segments != 0) {
    return call.device.launch(plan_segment_map(map, members.lists[0], result.size(0), operands,
                                               floating_dtype(result), result.size(1)),
                              slot);
  }
  // With no segments, every id is bad and has no stand-in.
  call.device.fill_bytes(operands.result, 0, result.nbytes());
  if (slot.flags != nullptr) {
    C10_CUDA_CHECK(
        kernels::check_indices(members.lists, slot, call.device.limits(), call.device.stream()));
  }
}

class OnCuda final : public SegmentDevice {
 public:
  void mean(Call& call, const Membership& members, const Tensor& x, const Tensor& result,
            const Tensor& starts) const override {
    const Segments segments = group(call, members, starts.mutable_data_ptr<int32_t>());
    reduce(call, SegmentReduction::kMean, segments,
           {.x = {matrix_of(x)}, .result = mutable_bytes_of(result)}, floating_dtype(x), x.size(1));
  }

  void scatter_mean_gradient(Call& call, const Membership& members, const Tensor& grad,
                             const Tensor& starts, const Tensor& result) const override {
    const SegmentOperands operands{.x = {matrix_of(grad)},
                                   .result = mutable_bytes_of(result),
                                   .forward_starts = starts.const_data_ptr<int32_t>()};
    reduce(call, SegmentReduction::kSum, group(call, members), operands, floating_dtype(grad),
           grad.size(1));
  }

  void sum(Call& call, const Membership& members, const Tensor& x,
           const Tensor& result) const override {
    reduce(call, SegmentReduction::kSum, group(call, members),
           {.x = {matrix_of(x)}, .result = mutable_bytes_of(result)}, floating_dtype(x), x.size(1));
  }

  void gather_gradient(Call& call, const Membership& members, const Tensor& grad,
                       const Tensor& starts, const Tensor& result) const override {
    SegmentOperands operands{.grad = {matrix_of(grad)}, .result = mutable_bytes_of(result)};
    if (starts.defined()) operands.forward_starts = starts.const_data_ptr<int32_t>();
    map_rows(call, RowMap::kSumGradient, members, operands, result, members.slot);
  }

  void max(Call& call, const Membership& members, const Tensor& x, const Tensor& result,
           const Tensor& winners) const override {
    const SegmentOperands operands{.x = {matrix_of(x)},
                                   .result = mutable_bytes_of(result),
                                   .winners = mutable_bytes_of(winners)};
    reduce(call, SegmentReduction::kMax, group(call, members), operands, floating_dtype(x),
           x.size(1));
  }

  void max_gradient(Call& call, const Membership& members, const Tensor& grad,
                    const Tensor& winners, const Tensor& result) const override {
    const SegmentOperands operands{.grad = {matrix_of(grad)},
                                   .result = mutable_bytes_of(result),
                                   .winners = mutable_bytes_of(winners)};
    map_rows(call, RowMap::kMaxGradient, members, operands, result, members.slot);
  }

  void normalize(Call& call, const Membership& members, const NormTensors& norm, const Tensor& bias,
                 double eps, const Tensor& result) const override {
    SegmentOperands operands = operands_of(norm, result);
    operands.bias = affine_of(bias, norm.x);
    operands.eps = eps;
    reduce(call, SegmentReduction::kMoments, group(call, members), operands, floating_dtype(result),
           result.size(1));
    map_rows(call, RowMap::kNormalize, members, operands, result);
  }

  void normalize_gradient(Call& call, const Membership& members, const NormTensors& norm,
                          const Tensor& grad, const Tensor& grad_x,
                          const Tensor& grad_affine) const override {
    const Segments segments = group(call, members);
    const Tensor grad_sums =
        call.device.allocate({members.segments, grad_affine.numel()}, grad_affine.scalar_type());
    SegmentOperands operands = operands_of(norm, grad_x);
    operands.grad = {matrix_of(grad)};
    operands.grad_sums = mutable_bytes_of(grad_sums);
    operands.forward_starts = segments.starts;
    reduce(call, SegmentReduction::kGradSums, segments, operands, floating_dtype(grad),
           grad.size(1));
    map_rows(call, RowMap::kNormalizeGradient, members, operands, grad_x);

    const Segments all_in_one{.entries = segments.count};
    reduce(call, SegmentReduction::kSum, all_in_one,
           {.x = {matrix_of(grad_sums)}, .result = mutable_bytes_of(grad_affine)},
           floating_dtype(grad_affine), grad_affine.numel());
  }
};

}  // namespace

const SegmentDevice& segments_on_cuda() {
  static const OnCuda device;
  return device;
}

}  // namespace surefoot::backend
