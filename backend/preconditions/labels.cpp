// Autograd saves the labels that the user gave, so a backward pass needs its own copy, unless its
// forward pass has waited for the check.

#include <ATen/core/Tensor.h>
#include <ATen/ops/_ctc_loss_backward_ops.h>
#include <ATen/ops/_ctc_loss_ops.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/max_unpool2d_ops.h>
#include <ATen/ops/max_unpool3d_ops.h>
#include <ATen/ops/multi_margin_loss_backward_ops.h>
#include <ATen/ops/multi_margin_loss_ops.h>
#include <ATen/ops/multilabel_margin_loss_backward_ops.h>
#include <ATen/ops/multilabel_margin_loss_forward_ops.h>
#include <ATen/ops/tensor.h>
#include <c10/util/accumulate.h>

#include <numeric>

#include "backend/check/checked_copy.h"
#include "backend/preconditions/ops.h"

namespace surefoot::backend::checked {
namespace {

Bounds plane_of(c10::SymIntArrayRef output_size) {
  return {.size = c10::multiply_integers(C10_AS_INTARRAYREF_SLOW(output_size)),
          .role = Role::kFlatIndex};
}

Bounds classes_of(const Tensor& scores) {
  if (scores.dim() == 0) return {.size = 1, .role = Role::kLabel};
  return {.dim = scores.dim() - 1, .size = scores.size(-1), .role = Role::kLabel};
}

Bounds classes_or_end_of(const Tensor& scores) {
  Bounds classes = classes_of(scores);
  classes.ignored = -1;  // ends a sample's labels
  return classes;
}

// What lies past a target's length is padding, and may hold anything.
Tensor safe_ctc_targets(Call& call, Sanitizer& sanitizer, const Tensor& log_probs,
                        const Tensor& targets, at::IntArrayRef lengths) {
  const bool is_joined = targets.dim() == 1;
  const bool is_padded = targets.dim() == 2 && targets.size(0) == std::ssize(lengths);
  if ((!is_joined && !is_padded) || targets.numel() == 0) return targets;
  const Bounds classes = classes_of(log_probs);
  const int64_t total = std::reduce(lengths.begin(), lengths.end());
  if (call.device.is_cpu()) {
    const auto is_padding = [&] {
      return at::arange(targets.size(1)).ge(at::tensor(lengths).unsqueeze(1));
    };
    sanitizer.indices(
        Index(is_joined ? targets.slice(0, 0, total) : targets.masked_fill(is_padding(), 0)),
        classes);
    return targets;
  }
  plans::RuledColumns columns{kernels::FastDivisor(targets.size(-1)), total};
  Tensor lengths_on_device;
  if (is_padded) {
    lengths_on_device = at::tensor(lengths).pin_memory().to(targets.device(), at::kLong, true);
    columns.count_by_row = lengths_on_device.const_data_ptr<int64_t>();
  }
  return sanitizer.indices(Index(targets.contiguous()), classes, columns);
}

}  // namespace

void max_unpool2d(Call& call, const Tensor& self, const Index& indices,
                  c10::SymIntArrayRef output_size) {
  Sanitizer sanitizer(call, self, Raises::kAtTheCall);
  const Tensor safe = sanitizer.indices(indices, plane_of(output_size));
  sanitizer.run_stock<at::_ops::max_unpool2d>(self, safe, output_size);
}

void max_unpool3d(Call& call, const Tensor& self, const Index& indices,
                  c10::SymIntArrayRef output_size, at::IntArrayRef stride,
                  at::IntArrayRef padding) {
  Sanitizer sanitizer(call, self, Raises::kAtTheCall);
  const Tensor safe = sanitizer.indices(indices, plane_of(output_size));
  sanitizer.run_stock<at::_ops::max_unpool3d>(self, safe, output_size, stride, padding);
}

void multi_margin_loss(Call& call, const Tensor& self, const Index& target, const at::Scalar& p,
                       const at::Scalar& margin, const OptionalTensor& weight, int64_t reduction) {
  Sanitizer sanitizer(call, self, Raises::kAtTheCall);
  const Tensor labels = sanitizer.indices(target, classes_of(self));
  sanitizer.run_stock<at::_ops::multi_margin_loss>(self, labels, p, margin, weight, reduction);
}

void multi_margin_loss_backward(Call& call, const Tensor& grad_output, const Tensor& self,
                                const Index& target, const at::Scalar& p, const at::Scalar& margin,
                                const OptionalTensor& weight, int64_t reduction) {
  if (waits(call, Raises::kAtTheCall)) return call.decline();
  Sanitizer sanitizer(call, self, Raises::kAtTheCall);
  const Tensor labels = sanitizer.indices(target, classes_of(self));
  sanitizer.run_stock<at::_ops::multi_margin_loss_backward>(grad_output, self, labels, p, margin,
                                                            weight, reduction);
}

void multilabel_margin_loss(Call& call, const Tensor& self, const Index& target,
                            int64_t reduction) {
  Sanitizer sanitizer(call, self, Raises::kAtTheCall);
  const Tensor labels = sanitizer.indices(target, classes_or_end_of(self));
  sanitizer.run_stock<at::_ops::multilabel_margin_loss_forward>(self, labels, reduction);
}

void multilabel_margin_loss_backward(Call& call, const Tensor& grad_output, const Tensor& self,
                                     const Index& target, int64_t reduction,
                                     const Tensor& is_target) {
  if (waits(call, Raises::kAtTheCall)) return call.decline();
  Sanitizer sanitizer(call, self, Raises::kAtTheCall);
  const Tensor labels = sanitizer.indices(target, classes_or_end_of(self));
  sanitizer.run_stock<at::_ops::multilabel_margin_loss_backward>(grad_output, self, labels,
                                                                 reduction, is_target);
}

void ctc_loss(Call& call, const Tensor& log_probs, const Tensor& targets,
              at::IntArrayRef input_lengths, at::IntArrayRef target_lengths, int64_t blank,
              bool zero_infinity) {
  Sanitizer sanitizer(call, log_probs, Raises::kAtTheCall);
  const Tensor labels = safe_ctc_targets(call, sanitizer, log_probs, targets, target_lengths);
  sanitizer.run_stock<at::_ops::_ctc_loss>(log_probs, labels, input_lengths, target_lengths, blank,
                                           zero_infinity);
}

void ctc_loss_backward(Call& call, const Tensor& grad, const Tensor& log_probs,
                       const Tensor& targets, at::IntArrayRef input_lengths,
                       at::IntArrayRef target_lengths, const Tensor& neg_log_likelihood,
                       const Tensor& log_alpha, int64_t blank, bool zero_infinity) {
  if (waits(call, Raises::kAtTheCall)) return call.decline();
  Sanitizer sanitizer(call, log_probs, Raises::kAtTheCall);
  const Tensor labels = safe_ctc_targets(call, sanitizer, log_probs, targets, target_lengths);
  sanitizer.run_stock<at::_ops::_ctc_loss_backward>(grad, log_probs, labels, input_lengths,
                                                    target_lengths, neg_log_likelihood, log_alpha,
                                                    blank, zero_infinity);
}

}  // namespace surefoot::backend::checked
