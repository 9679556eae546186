#include "backend/check/checked_copy.h"

#include <algorithm>

#include "backend/check/entries.h"
#include "backend/check/on_host.h"
#include "kernels/faults/report_pass.h"
#include "kernels/preconditions/launch.h"

namespace surefoot::backend {
namespace {

struct Operand {
  Tensor source;
  plans::ElementRule test;
  Tensor copy;  // undefined if none is wanted
};

bool has_entries_here(const Call& call, const Tensor& values) {
  return values.defined() && values.numel() != 0 && values.device() == call.device.id();
}

// An interval that is not meant holds only 0.
bool is_about(const plans::ElementRule& test, const Tensor& values) {
  return test.reals.highest != 0 ? floating_dtype_of(values).has_value() : is_integer_index(values);
}

// Where the op can ignore a label, a bad one becomes that one.
plans::ElementRule test_of(const Bounds& bounds) {
  const int64_t lowest = bounds.negatives == Negatives::kWrap ? -bounds.size : 0;
  const int64_t ignored = bounds.ignored.value_or(0);
  return {.integers = {lowest, bounds.size - 1, bounds.role == Role::kLabel ? ignored : 0},
          .ignores = bounds.ignored.has_value(),
          .ignored = ignored};
}

bool has_stand_in(const plans::ElementRule& test) {
  return test.holds(test.integers.stand_in) && test.holds(test.reals.stand_in);
}

bool will_undo(const CheckedCall& call) {
  return call.outputs.form() != Form::kFunctional || call.is_mean_loss;
}

kernels::Dtype ruled_dtype(const Tensor& tensor) {
  return dtype_of(tensor.scalar_type()).value_or(kernels::Dtype{});
}

CallInfo info_of(const CheckedCall& call, std::initializer_list<RuledValues> lists) {
  CallInfo info{call.name(), call.device.id(), call.subject};
  for (const auto& [values, rule] : lists) {
    info.lists.push_back(
        {{.size = rule.size}, distinct_sizes(values), rule.wording, values.is_floating_point()});
  }
  return info;
}

// Undefined if the call waits. What is broadcast stays so.
Tensor room_for_copy(CheckedCall& call, const Tensor& source) {
  if (call.waits()) return {};
  c10::DimVector strides(source.dim(), 0);
  const c10::DimVector order = memory_order(source);
  int64_t stride = 1;
  for (auto d = order.rbegin(); d != order.rend(); ++d) {
    strides[*d] = std::exchange(stride, stride * source.size(*d));
  }
  call.copied_bytes += source.nbytes();
  return call.device.allocate(source.sizes(), source.scalar_type(), strides);
}

void launch_elements(CheckedCall& call, std::span<const Operand> operands, kernels::FaultSlot slot,
                     const plans::RuledColumns& columns = {}) {
  if (!std::ranges::all_of(operands, has_stand_in, &Operand::test)) call.always_wait();
  plans::CheckElements plan{.dtype = ruled_dtype(operands[0].source), .columns = columns};
  int64_t entries = 0;
  for (const auto& [source, test, copy] : operands) {
    TORCH_CHECK_INDEX(has_stand_in(test) || call.waits(), call.name(),
                      " was given indices into a dimension of size 0, so none can be valid");
    plans::Elements& operand = plan.operands[plan.count++];
    operand = elements_of(source, test, copy.defined() ? copy : source);
    entries += operand.row_major.entries;
    if (copy.defined()) operand.copy = mutable_bytes_of(copy);
  }
  call.device.launch(plan, sized_for(call, slot, entries), call.device.limits());
}

// Returns the copy, if there is one.
Tensor launch_rows(CheckedCall& call, const Tensor& values, const plans::RowRule& test,
                   kernels::FaultSlot slot) {
  const Tensor matrix = values.dim() <= 2 ? values : values.contiguous();
  const auto strides_of = [](const Tensor& tensor) {
    if (tensor.dim() > 2) return plans::MatrixStrides{tensor.size(-1), 1};
    return plans::MatrixStrides{tensor.stride(0), tensor.stride(-1)};
  };
  plans::CheckRows plan{.dtype = ruled_dtype(matrix),
                        .data = bytes_of(matrix),
                        .strides = strides_of(matrix),
                        .rows = values.numel() / values.size(-1),
                        .length = values.size(-1),
                        .rule = test};
  plan.split = plans::split_rows(plan.rows, plan.length, call.device.limits());
  if (const int64_t parts = plan.split.parts.value(); parts > 1) {
    plan.part_sums = call.device.scratch<double>(plan.rows * parts);
  }
  Tensor copy = call.waits() ? Tensor() : call.device.allocate_like(matrix);
  if (copy.defined()) {
    plan.copy = mutable_bytes_of(copy);
    plan.copy_strides = strides_of(copy);
  }
  // Its report may read them twice: for the elements, and for the sums.
  call.device.launch(
      plan, sized_for(call, slot, 2 * plans::entries_to_report_on(plan.rows, plan.length)));
  return copy;
}

}  // namespace

void check(CheckedCall& call, Tensor& values, const ElementRule& rule,
           const plans::RuledColumns& columns) {
  if (!has_entries_here(call, values) || !is_about(rule.test, values)) return;
  if (call.device.is_cpu()) {
    return check_on_host(info_of(call, {{values.contiguous(), rule}}), values, rule.test, columns);
  }
  const Tensor source = describable_in_any_order(values);
  const Operand operand{source, rule.test, room_for_copy(call, source)};
  launch_elements(call, {&operand, 1}, open_for(call, {{source, rule}}), columns);
  if (operand.copy.defined()) values = operand.copy;
}

void check(CheckedCall& call, Tensor& values, const RowRule& rule) {
  if (!has_entries_here(call, values) || values.dim() == 0 ||
      !is_about(rule.test.elements, values)) {
    return;
  }
  CallInfo info{call.name(), call.device.id(), call.subject};
  for (const bool is_sums : {false, true}) {
    const c10::DimVector sizes(values.sizes().slice(0, values.dim() - (is_sums ? 1 : 0)));
    info.lists.push_back(
        {{.size = rule.size}, sizes, rule.wording, values.is_floating_point(), is_sums});
  }
  if (call.device.is_cpu()) return check_on_host(std::move(info), values, rule.test);
  const Tensor copy =
      launch_rows(call, values, rule.test, call.open(std::move(info), will_undo(call)));
  if (copy.defined()) values = copy;
}

void check(CheckedCall& call, const Index& index, const Bounds& bounds,
           const plans::RuledColumns& columns) {
  if (!has_entries_here(call, index) || !is_integer_index(index)) return;
  if (index.argument == nullptr) call.always_wait();
  Index described(describable_in_any_order(index));
  described.on_host = index.on_host;
  IndexCheck lists(call.subject);
  const Tensor source = lists.add(described, bounds);
  const kernels::FaultSlot slot = call.open(lists, will_undo(call));
  if (slot.flags == nullptr) return;  // it has passed on the host

  Tensor copy;
  if (bounds.role == Role::kOffset) {
    const plans::RowRule from_zero{{.integers = {0, bounds.size}}, true, /*starts_at_lowest=*/true};
    copy = launch_rows(call, source, from_zero, slot);
  } else {
    const Operand operand{source, test_of(bounds), copy = room_for_copy(call, source)};
    launch_elements(call, {&operand, 1}, slot, columns);
  }
  if (copy.defined() && index.argument != nullptr) *index.argument = copy;
}

void check_coordinates(CheckedCall& call, Tensor& index) {
  if (!has_entries_here(call, index) || !is_integer_index(index)) return;
  const Tensor copy =
      call.waits() ? Tensor() : call.device.allocate(index.sizes(), index.scalar_type());
  constexpr int64_t kAtOnce = std::min(plans::kMaxOperands, kernels::kMaxIndexLists);
  for (int64_t first = 0; first < index.size(0); first += kAtOnce) {
    IndexCheck lists(call.subject);
    c10::SmallVector<Operand, kAtOnce> operands;
    for (int64_t d = first; d < std::min(first + kAtOnce, index.size(0)); ++d) {
      const Bounds bounds{.dim = d, .size = call.subject.sizes[d]};
      operands.push_back(
          {lists.add(Index(index[d]), bounds), test_of(bounds), copy.defined() ? copy[d] : copy});
    }
    if (const kernels::FaultSlot slot = call.open(lists, will_undo(call)); slot.flags != nullptr) {
      launch_elements(call, operands, slot);
    }
  }
  if (copy.defined()) index = copy;
}

Tensor checked_copy_of(CheckedCall& call, const Index& index, const Bounds& bounds) {
  IndexCheck lists(call.subject);
  const Tensor source = lists.add(Index(describable_in_any_order(index)), bounds);
  const kernels::FaultSlot slot = call.open(lists, will_undo(call));
  if (slot.flags == nullptr) return index.clone(at::MemoryFormat::Contiguous);
  const Operand operand{source, test_of(bounds),
                        call.device.allocate(index.sizes(), index.scalar_type())};
  launch_elements(call, {&operand, 1}, slot);
  return operand.copy;
}

kernels::FaultSlot open_for(CheckedCall& call, std::initializer_list<RuledValues> lists,
                            std::string_view assertion) {
  CallInfo info = info_of(call, lists);
  info.assertion = assertion;
  return call.open(std::move(info), will_undo(call));
}

plans::ValueSlot sized_for(CheckedCall& call, kernels::FaultSlot slot, int64_t entries) {
  // A list of indices has had its own pass arranged.
  if (slot.has_report_pass || entries <= call.device.tuning().check_max_entries_per_warp) {
    return {slot};
  }
  slot.has_report_pass = true;
  return {slot, call.device.scratch<kernels::FaultReport>(kernels::kReportBlocks)};
}

plans::Elements elements_of(const Tensor& source, const plans::ElementRule& test,
                            const Tensor& model) {
  return {.data = bytes_of(source),
          .walk = entries_in_order_of(source, model),
          .row_major = distinct_entries(source),
          .rule = test};
}

}  // namespace surefoot::backend
