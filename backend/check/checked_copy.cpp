#include "backend/check/checked_copy.h"

#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>

#include <algorithm>

#include "backend/check/entries.h"
#include "backend/check/on_host.h"
#include "backend/core/copy.h"
#include "backend/lowering/selection.h"
#include "kernels/preconditions/launch.h"

namespace surefoot::backend::checked {
namespace {

// An interval that is not meant holds only 0.
bool is_about(const plans::ElementRule& test, const Tensor& values) {
  return test.reals.highest != 0 ? floating_dtype_of(values).has_value() : is_integer_index(values);
}

plans::ElementRule test_of(const Bounds& bounds) {
  TORCH_INTERNAL_ASSERT(bounds.ignored.value_or(-1) == -1);
  const int64_t lowest = bounds.negatives == Negatives::kWrap ? -bounds.size : 0;
  return {.integers = {bounds.ignored.value_or(lowest), bounds.size - 1}};
}

bool has_no_harmless_value(const plans::ElementRule& test) {
  return test.integers.highest < 0 || test.reals.highest < 0;
}

kernels::Dtype ruled_dtype(const Tensor& tensor) {
  const std::optional<kernels::Dtype> dtype = dtype_of(tensor.scalar_type());
  TORCH_INTERNAL_ASSERT(dtype.has_value());
  return *dtype;
}

}  // namespace

plans::Elements elements_of(const Tensor& source, const plans::ElementRule& test,
                            const Tensor& model) {
  return {.data = bytes_of(source),
          .walk = entries_in_order_of(source, model),
          .row_major = distinct_entries(source),
          .rule = test};
}

Tensor dense_like(const Call& call, const Tensor& model) {
  if (model.is_non_overlapping_and_dense()) {
    return call.device.allocate(model.sizes(), model.scalar_type(), model.strides());
  }
  return call.device.allocate(model.sizes(), model.scalar_type(),
                              at::infer_dense_strides(model.sizes(), model.strides()));
}

Tensor Sanitizer::elements(const Tensor& values, const ElementRule& rule,
                           const plans::RuledColumns& columns) {
  if (values.numel() == 0 || !is_about(rule.test, values)) return values;
  if (call_.device.is_cpu()) {
    if (!rule.wording->is_bounds_error) return values;
    add(values.contiguous(), rule);
    raise_first(take_call_info(), check_on_host(values, rule.test, columns));
    return values;
  }
  const Tensor source = describable_in_any_order(values);
  const Operand operand{source, rule.test, room_for_copy(source, rule.test)};
  add(source, rule);
  check_elements({&operand, 1}, open(), columns);
  return operand.copy.defined() ? operand.copy : values;
}

std::pair<Tensor, Tensor> Sanitizer::elements(const Tensor& first, const ElementRule& first_rule,
                                              const Tensor& second,
                                              const ElementRule& second_rule) {
  if (call_.device.is_cpu() || first.numel() == 0 || second.numel() == 0 ||
      first.dtype() != second.dtype() || !is_about(first_rule.test, first)) {
    return {first, second};
  }
  const auto operand_of = [&](const Tensor& values, const ElementRule& rule) {
    const Tensor source = describable_in_any_order(values);
    add(source, rule);
    return Operand{source, rule.test, room_for_copy(source, rule.test)};
  };
  const std::array operands{operand_of(first, first_rule), operand_of(second, second_rule)};
  check_elements(operands, open());
  return has_copied_ ? std::pair(operands[0].copy, operands[1].copy) : std::pair(first, second);
}

Tensor Sanitizer::indices(const Index& index, const Bounds& bounds,
                          const plans::RuledColumns& columns) {
  if (index.numel() == 0 || !is_integer_index(index)) return index;
  Index described(describable_in_any_order(index));
  described.on_host = index.on_host;
  IndexCheck check = empty_check();
  const Tensor source = check.add(described, bounds);
  const kernels::FaultSlot slot = open(check);
  if (slot.flags == nullptr) return index;  // it has passed on the host
  const Operand operand{source, test_of(bounds), room_for_copy(source, test_of(bounds))};
  check_elements({&operand, 1}, slot, columns);
  return operand.copy.defined() ? operand.copy : index;
}

Tensor Sanitizer::copy_of_indices(const Index& index, const Bounds& bounds) {
  IndexCheck check = empty_check();
  const Tensor source = check.add(Index(describable_in_any_order(index)), bounds);
  const kernels::FaultSlot slot = open(check);
  if (slot.flags == nullptr) return index.clone(at::MemoryFormat::Contiguous);
  const Operand operand{source, test_of(bounds),
                        call_.device.allocate(index.sizes(), index.scalar_type())};
  check_elements({&operand, 1}, slot);
  return operand.copy;
}

Tensor Sanitizer::coordinates(const Tensor& index) {
  if (index.numel() == 0 || !is_integer_index(index)) return index;
  const Tensor copy = waits_ ? Tensor() : call_.device.allocate(index.sizes(), index.scalar_type());
  constexpr int64_t kAtOnce = std::min(plans::kMaxOperands, kernels::kMaxIndexLists);
  for (int64_t first = 0; first < index.size(0); first += kAtOnce) {
    IndexCheck check = empty_check();
    c10::SmallVector<Operand, kAtOnce> operands;
    for (int64_t d = first; d < std::min(first + kAtOnce, index.size(0)); ++d) {
      const Bounds bounds{.dim = d, .size = sizes_[d]};
      operands.push_back(
          {check.add(Index(index[d]), bounds), test_of(bounds), waits_ ? Tensor() : copy[d]});
    }
    if (const kernels::FaultSlot slot = open(check); slot.flags != nullptr) {
      check_elements(operands, slot);
    }
  }
  return waits_ ? index : copy;
}

Tensor Sanitizer::rows(const Tensor& values, const RowRule& rule) {
  if (values.dim() == 0 || values.numel() == 0 || !is_about(rule.test.elements, values) ||
      (call_.device.is_cpu() && values.is_floating_point())) {
    return values;
  }
  const bool is_floating = values.is_floating_point();
  const Bounds bounds{.dim = 0, .size = rule.size};
  lists_.push_back({bounds, c10::DimVector(values.sizes()), rule.wording, is_floating});
  lists_.push_back({bounds, c10::DimVector(values.sizes().slice(0, values.dim() - 1)), rule.wording,
                    is_floating, /*is_sums=*/true});

  const int64_t length = values.size(-1);
  const Tensor matrix = values.dim() <= 2 ? values : values.contiguous();
  if (call_.device.is_cpu()) {
    raise_first(take_call_info(), check_on_host(values, rule.test));
    return values;
  }
  const auto strides_of = [](const Tensor& tensor) {
    if (tensor.dim() > 2) return plans::MatrixStrides{tensor.size(-1), 1};
    return plans::MatrixStrides{tensor.stride(0), tensor.stride(-1)};
  };
  plans::CheckRows plan{.dtype = ruled_dtype(matrix),
                        .data = bytes_of(matrix),
                        .strides = strides_of(matrix),
                        .rows = values.numel() / length,
                        .length = length,
                        .rule = rule.test};
  plan.split = plans::split_rows(plan.rows, length, call_.device.limits());
  if (const int64_t parts = plan.split.parts.value(); parts > 1) {
    plan.part_sums = call_.device.scratch<double>(plan.rows * parts);
  }
  const Tensor copy = waits_ ? Tensor() : dense_like(call_, matrix);
  if (copy.defined()) {
    plan.copy = mutable_bytes_of(copy);
    plan.copy_strides = strides_of(copy);
    has_copied_ = true;
  }
  call_.device.launch(plan, open());
  wait_if_due();
  return copy.defined() ? copy : values;
}

void Sanitizer::add(const Tensor& values, const ElementRule& rule) {
  lists_.push_back(
      {{.size = rule.size}, distinct_sizes(values), rule.wording, values.is_floating_point()});
}

kernels::FaultSlot Sanitizer::open(std::string_view assertion) {
  CallInfo info = take_call_info();
  info.assertion = assertion;
  return call_.outputs.form() == Form::kFunctional ? call_.checks.open(std::move(info))
                                                   : call_.checks.open_gating(std::move(info));
}

void Sanitizer::wait_if_due() {
  if (waits_) call_.checks.wait();
}

void Sanitizer::deliver(Tensor result, int output) {
  if (call_.outputs.form() == Form::kFunctional) {
    return call_.outputs.adopt(output, std::move(result));
  }
  // These ops resize an out= argument without stock's usual warning.
  const Tensor& target = call_.outputs[output];
  if (target.dtype() == result.dtype() && target.sizes() != result.sizes()) {
    target.resize_(result.sizes());
  }
  at::assert_no_internal_overlap(
      call_.outputs.set(output, result.sizes(), {}, result.scalar_type()));
  assign(call_, target, result, {kernels::Gate::kFailureFlag, call_.checks.slot()});
}

void Sanitizer::deliver(std::tuple<Tensor, Tensor> results) {
  deliver(std::move(std::get<0>(results)), 0);
  deliver(std::move(std::get<1>(results)), 1);
}

void Sanitizer::raise_if_known() {
  if (!has_copied_) return;
  call_.checks.close();
  poll();
}

// What is broadcast stays so.
Tensor Sanitizer::room_for_copy(const Tensor& source, const plans::ElementRule& test) const {
  if (waits_ || has_no_harmless_value(test)) return {};
  c10::DimVector strides(source.dim(), 0);
  const c10::DimVector order = memory_order(source);
  int64_t stride = 1;
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    strides[*d] = std::exchange(stride, stride * source.size(*d));
  }
  return call_.device.allocate(source.sizes(), source.scalar_type(), strides);
}

kernels::FaultSlot Sanitizer::open(const IndexCheck& check) {
  return call_.outputs.form() == Form::kFunctional ? call_.checks.open(check)
                                                   : call_.checks.open_gating(check);
}

void Sanitizer::check_elements(std::span<const Operand> operands, kernels::FaultSlot slot,
                               const plans::RuledColumns& columns) {
  const bool is_hopeless = std::ranges::any_of(operands, has_no_harmless_value, &Operand::test);
  TORCH_CHECK_INDEX(!is_hopeless || !is_capturing(call_.device.stream()), call_.name(),
                    " was given indices into a dimension of size 0, so none can be valid");
  plans::CheckElements plan{.dtype = ruled_dtype(operands[0].source), .columns = columns};
  for (const auto& [source, test, copy] : operands) {
    plans::Elements& operand = plan.operands[plan.count++];
    operand = elements_of(source, test, copy.defined() ? copy : source);
    if (copy.defined()) operand.copy = mutable_bytes_of(copy);
    has_copied_ |= copy.defined();
  }
  call_.device.launch(plan, slot, call_.device.limits());
  if (waits_ || is_hopeless) call_.checks.wait();
}

// Inlined, it draws a false warning from GCC 13.
C10_NOINLINE IndexCheck Sanitizer::empty_check() const { return {dtype_, sizes_}; }

CallInfo Sanitizer::take_call_info() {
  return {call_.name(), call_.device.id(), dtype_, sizes_, std::exchange(lists_, {})};
}

}  // namespace surefoot::backend::checked
