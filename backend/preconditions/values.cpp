// Two ops that run kernels of ours, since those cost no more than a check would.

#include <ATen/core/Reduction.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/binary_cross_entropy_ops.h>

#include "backend/check/checked_copy.h"
#include "backend/check/entries.h"
#include "backend/preconditions/ops.h"
#include "kernels/preconditions/launch.h"

namespace surefoot::backend::checked {
namespace {

constexpr Wording kAssertionWords{"the value must be other than 0"};

constexpr Wording kLossInputWords{
    "all elements of input should be between 0 and 1 (for logits, use "
    "binary_cross_entropy_with_logits)"};
constexpr ElementRule kLossInput{&kLossInputWords, {.reals = {0, 1}}};

constexpr Wording kLossTargetWords{"all elements of target should be between 0 and 1"};
constexpr ElementRule kLossTarget{&kLossTargetWords, {.reals = {0, 1}}};

Tensor binary_losses(Call& call, Sanitizer& sanitizer, kernels::Dtype dtype, const Tensor& self,
                     const Tensor& target) {
  const Tensor inputs = describable_in_any_order(self);
  const Tensor targets = describable_in_any_order(target);
  Tensor losses = dense_like(call, inputs);
  sanitizer.add(inputs, kLossInput);
  sanitizer.add(targets, kLossTarget);
  const plans::BinaryLosses plan{dtype,
                                 {elements_of(inputs, kLossInput.test, losses),
                                  elements_of(targets, kLossTarget.test, losses)},
                                 mutable_bytes_of(losses)};
  call.device.launch(plan, sanitizer.open(), call.device.limits());
  return losses;
}

}  // namespace

void assert_async(Call& call, const Tensor& self) {
  assert_async_with_message(call, self, "Expected Tensor with single nonzero value, but got zero");
}

void assert_async_with_message(Call& call, const Tensor& self, SchemaString assert_msg) {
  const at::ScalarType part = c10::toRealValueType(self.scalar_type());
  if (call.device.is_cpu() || self.numel() != 1 || !dtype_of(part)) return call.leave_to_stock();
  Sanitizer sanitizer(call, self, Raises::kAtTheCall);
  sanitizer.add(self, {&kAssertionWords});
  const plans::AssertNonzero plan{
      static_cast<const uint8_t*>(self.const_data_ptr()), static_cast<int>(self.element_size()),
      c10::isFloatingType(part) ? static_cast<int>(c10::elementSize(part)) : 0};
  call.device.launch(plan, sanitizer.open(view_of(assert_msg)));
  sanitizer.wait_if_due();
}

void binary_cross_entropy(Call& call, const Tensor& self, const Tensor& target,
                          const OptionalTensor& weight, int64_t reduction) {
  Sanitizer sanitizer(call, self, Raises::kAtTheCall);
  const std::optional<kernels::Dtype> dtype = floating_dtype_of(self);
  const bool is_usual = dtype && self.numel() != 0 && target.dtype() == self.dtype() &&
                        target.sizes() == self.sizes() && call.outputs.form() == Form::kFunctional;
  if (call.device.is_cpu() || !is_usual || call.prefers_stock()) {
    const auto [inputs, targets] = sanitizer.elements(self, kLossInput, target, kLossTarget);
    return sanitizer.run_stock<at::_ops::binary_cross_entropy>(inputs, targets, weight, reduction);
  }
  Tensor losses = binary_losses(call, sanitizer, *dtype, self, target);
  const auto scope = inside_stock();
  if (weight.has_value() && weight->defined()) losses.mul_(*weight);
  if (reduction == at::Reduction::Mean) losses = losses.mean();
  if (reduction == at::Reduction::Sum) losses = losses.sum();
  sanitizer.wait_if_due();
  sanitizer.deliver(std::move(losses));
}

}  // namespace surefoot::backend::checked
