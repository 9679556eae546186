#include <ATen/core/Reduction.h>

#include "backend/check/entries.h"
#include "backend/preconditions/rules.h"
#include "kernels/preconditions/launch.h"

namespace surefoot::backend::rules {
namespace {

constexpr Wording kAssertionWords{"the value must be other than 0"};

// Beside any other value, a half has a small loss and a small gradient.
constexpr plans::ElementRule kChances{.reals = {0, 1, 0.5}};

constexpr Wording kLossInputWords{
    "all elements of input should be between 0 and 1 (for logits, use "
    "binary_cross_entropy_with_logits)"};
constexpr ElementRule kLossInput{&kLossInputWords, kChances};

constexpr Wording kLossTargetWords{"all elements of target should be between 0 and 1"};
constexpr ElementRule kLossTarget{&kLossTargetWords, kChances};

void check_chances(CheckedCall& call, Tensor& self, Tensor& target) {
  if (call.device.is_cpu()) return;  // where stock refuses them itself
  check(call, self, kLossInput);
  check(call, target, kLossTarget);
}

}  // namespace

void assert_async(CheckedCall& call, const Tensor& self) {
  assert_async_with_message(call, self, "Expected Tensor with single nonzero value, but got zero");
}

void assert_async_with_message(CheckedCall& call, const Tensor& self, SchemaString assert_msg) {
  const at::ScalarType part = c10::toRealValueType(self.scalar_type());
  if (call.device.is_cpu() || self.numel() != 1 || !dtype_of(part)) return call.leave_to_stock();
  call.subject = Subject::of(self);
  const plans::AssertNonzero plan{
      static_cast<const uint8_t*>(self.const_data_ptr()), static_cast<int>(self.element_size()),
      c10::isFloatingType(part) ? static_cast<int>(c10::elementSize(part)) : 0};
  call.device.launch(plan, open_for(call, {{self, {&kAssertionWords}}}, view_of(assert_msg)));
}

void binary_cross_entropy(CheckedCall& call, Tensor& self, Tensor& target,
                          const std::optional<Tensor>& weight, int64_t reduction) {
  call.subject = Subject::of(self);
  const std::optional<kernels::Dtype> dtype = floating_dtype_of(self);
  const bool is_usual = dtype && self.numel() != 0 && target.dtype() == self.dtype() &&
                        target.sizes() == self.sizes() && call.outputs.form() == Form::kFunctional;
  if (call.device.is_cpu() || !is_usual || call.prefers_stock()) {
    check_chances(call, self, target);
    return call.leave_to_stock();
  }
  const Tensor inputs = describable_in_any_order(self);
  const Tensor targets = describable_in_any_order(target);
  Tensor losses = call.device.allocate_like(inputs);
  const plans::BinaryLosses plan{
      dtype.value(),
      {elements_of(inputs, kChances, losses), elements_of(targets, kChances, losses)},
      mutable_bytes_of(losses)};
  const kernels::FaultSlot slot = open_for(call, {{inputs, kLossInput}, {targets, kLossTarget}});
  call.device.launch(plan, sized_for(call, slot, 2 * inputs.numel()), call.device.limits());
  const auto scope = scoped(is_inside_stock, true);
  if (weight.has_value() && weight->defined()) losses.mul_(*weight);
  if (reduction == at::Reduction::Mean) losses = losses.mean();
  if (reduction == at::Reduction::Sum) losses = losses.sum();
  call.outputs.adopt(0, std::move(losses));
}

// Stock's kernel is safe, but a bad input's gradient overflows a half. Outside a graph, the error
// of the forward pass comes first.
void binary_cross_entropy_backward(StockCall& call) {
  if (!call.device.is_capturing()) return call.decline();
  check_chances(call, call.tensor("self"), call.tensor("target"));
}

}  // namespace surefoot::backend::rules
