#include "backend/losses/cross_entropy.h"

#include <algorithm>
#include <numeric>

#include "backend/check/checked_copy.h"
#include "backend/check/gates.h"
#include "kernels/losses/launch.h"

namespace surefoot::backend {

Op cross_entropy_op("aten::cross_entropy_loss");

namespace {

namespace losses = kernels::losses;

Op cross_entropy_gradient_op("surefoot::cross_entropy_backward");

// Autocast leaves log_softmax in the logits' type, and runs nll_loss in float.
at::ScalarType loss_type_for(const Tensor& tensor) {
  const bool autocasts = !c10::impl::tls_is_dispatch_key_excluded(c10::DispatchKey::AutocastCUDA);
  return autocasts && tensor.element_size() == 2 ? at::kFloat : tensor.scalar_type();
}

// The rows in the order of the target's memory, so that both passes number them alike.
losses::RowAxes rows_of(const CrossEntropy& loss, at::IntArrayRef target_strides,
                        const Tensor& result) {
  const Tensor& labels = loss.labels;
  const auto logits_dim = [](int64_t d) { return d == 0 ? 0 : d + 1; };
  c10::DimVector order(labels.dim());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t d) { return target_strides[logits_dim(d)]; });
  const int64_t element_bytes = loss.logits.element_size();
  losses::RowAxes rows;
  for (const int64_t d : order) {
    rows.add(labels.size(d), {loss.logits.stride(logits_dim(d)) * element_bytes,
                              target_strides[logits_dim(d)] * element_bytes,
                              labels.stride(d) * labels.element_size(),
                              result.dim() == 0 ? 0 : result.stride(d) * result.element_size()});
  }
  return rows;
}

// `target` and `statistics` may be undefined. `result` is the loss, or its gradient.
losses::CrossEntropy operands_of(const CrossEntropy& loss, const Tensor& target,
                                 const Tensor& result, const Tensor& statistics) {
  const Tensor& logits = loss.logits;
  const c10::DimVector target_strides = dense_strides(logits);
  const int64_t classes = logits.size(loss.class_dim());
  return {
      .dtype = floating_dtype_of(logits).value_or(kernels::Dtype{}),
      .reduction = static_cast<losses::Reduction>(loss.reduction),
      .is_loss_wide = result.scalar_type() != logits.scalar_type(),
      .are_weights_wide =
          loss.weight.defined() && loss.weight.scalar_type() != logits.scalar_type(),
      .rows = rows_of(loss, target_strides, result),
      .classes = static_cast<int>(classes),
      .source = bytes_of(logits),
      .source_storage = storage_of(logits),
      .source_step_bytes = logits.stride(loss.class_dim()) * logits.element_size(),
      .target = target.defined() ? mutable_bytes_of(target) : nullptr,
      .target_step_bytes = target_strides[loss.class_dim()] * logits.element_size(),
      .labels = list_of(loss.labels, loss.label_bounds()),
      .loss = const_cast<std::byte*>(bytes_of(result)),
      .class_weights = weights_of(loss.weight),
      .label_share = kernels::Real(1 - loss.smoothing),
      .uniform_share = kernels::Real(loss.smoothing / static_cast<double>(classes)),
      .smooths = loss.smoothing > 0,
      .statistics = statistics.defined() ? mutable_bytes_of(statistics) : nullptr,
  };
}

bool have_matching_sizes(const CrossEntropy& loss) {
  c10::DimVector sizes(loss.logits.sizes());
  sizes.erase(sizes.begin() + loss.class_dim());
  return loss.labels.sizes() == at::IntArrayRef(sizes);
}

bool has_few_enough_rows(const Tensor& labels) {
  return labels.dim() <= losses::kMaxRowRank && labels.numel() <= kernels::kMaxNarrowOffset;
}

void require_storages(const Call& call, const CrossEntropy& loss) {
  require_storage({call.name(), "target"}, loss.labels);
  if (loss.weight.defined()) require_storage({call.name(), "weight"}, loss.weight);
}

}  // namespace

bool can_fuse(const CrossEntropy& loss) {
  const auto& [logits, labels, weight, reduction, ignore_index, smoothing] = loss;
  if (!logits.is_cuda() || !floating_dtype_of(logits) || logits.dim() == 0 || logits.numel() == 0) {
    return false;
  }
  const int64_t classes = logits.size(loss.class_dim());
  const bool weight_fits =
      !weight.defined() ||
      (weight.device() == logits.device() && weight.sizes() == at::IntArrayRef(classes) &&
       floating_dtype_of(weight) && loss_type_for(weight) == loss_type_for(logits) &&
       (weight.scalar_type() == logits.scalar_type() || weight.scalar_type() == at::kFloat));
  return weight_fits && labels.device() == logits.device() && labels.scalar_type() == at::kLong &&
         have_matching_sizes(loss) && has_few_enough_rows(labels) &&
         classes <= losses::kMaxClasses && reduction >= 0 && reduction <= at::Reduction::Sum &&
         smoothing >= 0 && smoothing <= 1 && !has_names(logits) && !has_names(labels);
}

FusedLoss fused_cross_entropy(const CrossEntropy& loss, bool saves) {
  const Tensor& logits = loss.logits;
  CheckedCall call(cross_entropy_op, Form::kFunctional, logits.device());
  require_storage({call.name(), "self"}, logits);
  require_storages(call, loss);
  // A bad label has one name, whether or not its loss was fused.
  call.rename(logits.dim() <= 2 ? "aten::nll_loss_forward" : "aten::nll_loss2d_forward");

  const bool reduces = loss.reduction != at::Reduction::None;
  FusedLoss results{call.device.allocate(reduces ? at::IntArrayRef() : loss.labels.sizes(),
                                         loss_type_for(logits))};
  if (saves) {
    results.saved_logits = call.device.allocate_like(logits);
    results.statistics =
        call.device.allocate({loss.labels.numel() + 1, 2},
                             logits.scalar_type() == at::kDouble ? at::kDouble : at::kFloat);
  }
  losses::ForwardPlan plan =
      plan_forward(operands_of(loss, results.saved_logits, results.loss, results.statistics),
                   call.device.limits(), call.device.tuning());
  plan.partials = call.device.scratch(plan.partials_bytes);
  IndexCheck check(logits);
  check.add(Index(loss.labels), loss.label_bounds());
  call.device.launch(plan, arrange_check(call, check).first_kernel);
  call.finish();
  return results;
}

Tensor fused_cross_entropy_gradient(const CrossEntropy& saved, const Tensor& statistics,
                                    const Tensor& grad_output, bool overwrites) {
  CheckedCall call(cross_entropy_gradient_op, Form::kFunctional, saved.logits.device());
  require_device({call.name(), "grad_output"}, call.device.id(), grad_output);
  require_storage({call.name(), "grad_output"}, grad_output);
  require_storages(call, saved);
  // A graph may replay this pass without the one that fills the copy.
  Tensor gradient = overwrites && !call.device.is_capturing()
                        ? saved.logits.variable_data()
                        : call.device.allocate_like(saved.logits);
  call.device.launch(plan_backward(operands_of(saved, gradient, grad_output, statistics),
                                   call.device.limits(), call.device.tuning()));
  call.finish();
  return gradient;
}

Tensor smoothed_cross_entropy(const CrossEntropy& loss,
                              c10::function_ref<Tensor(const Tensor&)> run) {
  CheckedCall call(cross_entropy_op, Form::kFunctional, loss.logits.device());
  if (call.waits()) return run(loss.labels);
  require_storage({call.name(), "target"}, loss.labels);
  call.subject = Subject::of(loss.logits);
  call.is_mean_loss = loss.reduction == at::Reduction::Mean;
  Index labels(loss.labels);
  labels.argument = &labels;
  check(call, labels, loss.label_bounds());
  call.decline();
  return call.hand_over([&] { return run(labels); });
}

}  // namespace surefoot::backend
