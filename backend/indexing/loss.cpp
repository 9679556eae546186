#include <ATen/ops/nll_loss_backward_meta.h>
#include <ATen/ops/nll_loss_forward_meta.h>

#include "backend/check/checked_copy.h"
#include "backend/core/constant.h"
#include "backend/core/copy.h"
#include "backend/indexing/ops.h"
#include "backend/lowering/lowered_selection.h"
#include "backend/lowering/output.h"
#include "kernels/indexing/launch.h"

namespace surefoot::backend {
namespace {

using kernels::indexing::LossReduction;

Bounds classes_in(const Tensor& scores, int64_t ignore_index) {
  const int64_t dim = scores.dim() == 1 ? 0 : 1;
  return {dim, scores.size(dim), Negatives::kReject, Role::kLabel, ignore_index};
}

// The arguments that all four ops have.
struct Labels {
  const Index& target;
  Tensor weight;
  int64_t reduction;
  int64_t ignore_index;

  bool have_types_for(const Tensor& scores) const {
    return floating_dtype_of(scores).has_value() && reduction >= 0 &&
           reduction <= static_cast<int64_t>(LossReduction::kSum) &&
           (target.scalar_type() == at::kLong || target.scalar_type() == at::kByte) &&
           (!weight.defined() || weight.scalar_type() == scores.scalar_type());
  }

  bool fit_images(const Tensor& scores) const {
    return scores.dim() == 4 && target.scalar_type() == at::kLong &&
           target.sizes() == at::IntArrayRef{scores.size(0), scores.size(2), scores.size(3)} &&
           (!weight.defined() || weight.sizes() == at::IntArrayRef{scores.size(1)});
  }

  // A single sample is always reduced.
  LossReduction reduction_for(const Tensor& scores) const {
    const auto asked = static_cast<LossReduction>(reduction);
    return asked == LossReduction::kNone && scores.dim() == 1 ? LossReduction::kSum : asked;
  }

  // One element of `scores`, or of their gradient, for each label.
  Selection pick(const Tensor& scores) const {
    const Bounds classes = classes_in(scores, ignore_index);
    const int64_t dim = classes.dim;
    Selection selection{.table = scores, .distinct = true};
    selection.keep(0, dim);
    selection.keep(dim + 1, scores.dim());
    selection.lists.push_back({target, classes, scores.stride(dim), selection.rank()});
    return selection;
  }

  at::OptionalTensorRef weight_for_meta() const {
    return weight.defined() ? at::OptionalTensorRef(weight) : at::OptionalTensorRef();
  }
};

Labels labels_of(const Index& target, const OptionalTensor& weight, int64_t reduction,
                 const SymInt& ignore_index) {
  return {target, weight.value_or(Tensor()), reduction, ignore_index.expect_int()};
}

indexing::LossOperands operands_of(const Selection& selection, const Labels& labels,
                                   std::byte* total_weight) {
  return {floating_dtype_of(selection.table).value_or(kernels::Dtype{}),
          labels.reduction_for(selection.table), !selection.is_empty(), total_weight,
          weights_of(labels.weight)};
}

// A byte might not hold the ignored label that stands in for a bad one.
void leave_labels_to_stock(CheckedCall& call, Selection selection) {
  Index& labels = selection.lists.front().index;
  if (labels.scalar_type() == at::kByte) labels = labels.as(labels.to(at::kLong));
  leave_to_stock(call, selection);
}

void forward(CheckedCall& call, const Tensor& scores, Labels labels) {
  require_no_overlap(call);
  labels.weight = unshared(call, labels.weight);
  Selection selection = labels.pick(unshared(call, scores));
  if (call.device.is_cpu() || call.prefers_stock()) {
    call.is_mean_loss = labels.reduction == at::Reduction::Mean;
    return leave_labels_to_stock(call, selection);
  }
  unshare_lists(call, selection);
  LoweredSelection lowered(call, selection, call.outputs[0], Writes::kDirect);
  const auto operands = operands_of(selection, labels, mutable_bytes_of(call.outputs[1]));
  indexing::LossForward plan{plan_loss(lowered.space(), operands, call.device.limits())};
  if (const int64_t count = plan.num_partials()) plan.partials = call.device.scratch<double>(count);
  call.device.launch(plan, arrange_check(call, lowered.check()).writers);
}

void backward(CheckedCall& call, const Tensor& grad_output, Labels labels, Tensor total_weight) {
  require_no_overlap(call);
  labels.weight = unshared(call, labels.weight);
  total_weight = unshared(call, total_weight);
  const Tensor& grad_input = call.outputs[0];
  Selection selection = labels.pick(grad_input);
  if (call.device.is_cpu() || call.prefers_stock() ||
      grad_output.scalar_type() != grad_input.scalar_type() ||
      total_weight.scalar_type() != grad_input.scalar_type()) {
    return leave_labels_to_stock(call, selection);
  }
  unshare_lists(call, selection);
  const Tensor upstream = unshared(call, grad_output);
  LoweredSelection lowered(call, selection, upstream, Writes::kTable);
  const auto operands =
      operands_of(selection, labels, const_cast<std::byte*>(bytes_of(total_weight)));
  const indexing::LossBackward plan{plan_loss(lowered.space(), operands, call.device.limits())};
  const KernelCheck check = arrange_check(call, lowered.check()).writers;
  assign(call, grad_input, constant(0, grad_input.scalar_type()), check);
  call.device.launch(plan, check);
}

}  // namespace

void nll_loss(CheckedCall& call, const Tensor& self, const Index& target,
              const OptionalTensor& weight, int64_t reduction, const SymInt& ignore_index) {
  const Labels labels = labels_of(target, weight, reduction, ignore_index);
  if (!labels.have_types_for(self)) return call.leave_to_stock();
  call.outputs.set_by<at::meta::structured_nll_loss_forward>(self, target, labels.weight_for_meta(),
                                                             reduction, labels.ignore_index);
  forward(call, self, labels);
}

void nll_loss2d(CheckedCall& call, const Tensor& self, const Index& target,
                const OptionalTensor& weight, int64_t reduction, const SymInt& ignore_index) {
  const Labels labels = labels_of(target, weight, reduction, ignore_index);
  if (!labels.have_types_for(self) || !labels.fit_images(self)) return call.leave_to_stock();
  const bool reduces = labels.reduction_for(self) != LossReduction::kNone;
  call.outputs.set(0, reduces ? at::IntArrayRef() : target.sizes(), {}, self.scalar_type());
  call.outputs.set(1, {}, {}, self.scalar_type());
  forward(call, self, labels);
}

void nll_loss_backward(CheckedCall& call, const Tensor& grad_output, const Tensor& self,
                       const Index& target, const OptionalTensor& weight, int64_t reduction,
                       const SymInt& ignore_index, const Tensor& total_weight) {
  const Labels labels = labels_of(target, weight, reduction, ignore_index);
  if (!labels.have_types_for(self)) return call.leave_to_stock();
  call.outputs.set_by<at::meta::structured_nll_loss_backward>(grad_output, self, target,
                                                              labels.weight_for_meta(), reduction,
                                                              labels.ignore_index, total_weight);
  backward(call, grad_output, labels, total_weight);
}

void nll_loss2d_backward(CheckedCall& call, const Tensor& grad_output, const Tensor& self,
                         const Index& target, const OptionalTensor& weight, int64_t reduction,
                         const SymInt& ignore_index, const Tensor& total_weight) {
  const Labels labels = labels_of(target, weight, reduction, ignore_index);
  if (!labels.have_types_for(self) || !labels.fit_images(self)) return call.leave_to_stock();
  const bool reduces = labels.reduction_for(self) != LossReduction::kNone;
  if (total_weight.numel() != 1 ||
      (reduces ? grad_output.numel() != 1 : grad_output.sizes() != target.sizes())) {
    return call.leave_to_stock();
  }
  call.outputs.set(0, self.sizes(), {}, self.scalar_type());
  backward(call, grad_output, labels, total_weight);
}

}  // namespace surefoot::backend
