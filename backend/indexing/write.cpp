#include "backend/indexing/write.h"

#include <ATen/Context.h>
#include <ATen/MemoryOverlap.h>

#include <limits>
#include <span>

#include "backend/indexing/grouped.h"
#include "backend/indexing/move.h"
#include "kernels/indexing/launch.h"

namespace surefoot::backend {
namespace {

using kernels::Dtype;
using kernels::Gate;

bool must_be_deterministic() { return at::globalContext().deterministicAlgorithms(); }

// Gives the output its starting contents.
void initialize(Call& call, const Tensor& initial, const Guarded& guarded) {
  const Tensor& output = call.output();
  if (call.form() == Form::kInPlace || call.on_cpu() || output.is_same(initial)) return;
  if (call.form() == Form::kOut && initial.is_cuda())
    at::assert_no_partial_overlap(output, initial);
  assign(call, output, initial, call.form() == Form::kOut ? guarded : Guarded{});
}

bool settles_early(Call& call, const Tensor& initial, const Selection& selection) {
  if (!settles_without_kernels(call, selection)) return false;
  initialize(call, initial, {Gate::kVerdict, selection.verdict.value_or(kernels::FaultSlot{})});
  return true;
}

// The type in which kernels reduce a `type`, which may be a part of it. Empty if there is none.
std::optional<Dtype> reducing_type(at::ScalarType type, Reduce op) {
  if (op == Reduce::kLast) {
    const size_t bytes = c10::elementSize(type);
    if (bytes <= 2) return bytes == 1 ? Dtype::kUInt8 : Dtype::kInt16;
    return bytes == 4 ? Dtype::kInt32 : Dtype::kInt64;
  }
  const bool is_linear = op == Reduce::kSum || op == Reduce::kMean;
  if (type == at::kBool && op == Reduce::kMean) return std::nullopt;
  return dtype_of(is_linear ? c10::toRealValueType(type) : type);
}

// Lets a kernel see a complex element as two real ones.
void split_elements(kernels::IndexedSpace& space, Dtype part) {
  const int bytes = kernels::size_of(part);
  space.add({space.element_bytes / bytes, bytes, bytes, {}});
  space.element_bytes = bytes;
}

// What a reduction starts from when the old value is left out.
Tensor identity(Reduce op, at::ScalarType type) {
  if (op == Reduce::kSum) return constant(0, type);
  const bool is_min = op == Reduce::kMin;
  if (type == at::kInt) return constant(is_min ? INT32_MAX : INT32_MIN, type);
  if (type == at::kLong) return constant(is_min ? INT64_MAX : INT64_MIN, type);
  return constant((is_min ? 1 : -1) * std::numeric_limits<double>::infinity(), type);
}

void reduce_with_atomics(Call& call, const Tensor& initial, const Selection& selection,
                         Access& access, Dtype dtype, const Reduction& reduction) {
  auto plan = kernels::plan_atomic(access.space(), dtype, reduction, call.limits());
  std::optional<Store> reset;
  if (!reduction.include_self) {
    reset.emplace(call, selection, identity(reduction.op, selection.table.scalar_type()));
  }
  if (!plan || (reset && !reset->is_planned())) return check_and_leave_to_stock(call, selection);

  const Guarded guarded = access.guard();
  initialize(call, initial, guarded);
  if (reset) reset->launch(guarded);
  plan->gate = guarded.gate;
  call.launch(*plan, guarded.fault);
}

// For a write whose first kernel reads every index and writes only scratch memory. That kernel is
// the check pass, unless there has been one.
struct EarlyCheck {
  EarlyCheck(Call& call, const Selection& selection, const Access& access) {
    const bool is_checked = std::ranges::all_of(selection.lists, &Selection::List::trusted);
    if (!is_checked) report = call.watch_gated(access.check());
    if (call.form() == Form::kFunctional) return;
    gate = is_checked ? selection.verdict.value_or(kernels::FaultSlot{}) : report;
  }

  kernels::FaultSlot report;  // for the first kernel
  kernels::FaultSlot gate;    // for the kernels that write the output
};

// Short rows of a half type are added into a copy of the table in float, provided that the table is
// no larger than what is added to it. The plan's table is left null.
std::optional<kernels::AtomicPlan> plan_float_copy(const Call& call, const Tensor& table,
                                                   const kernels::IndexedSpace& original,
                                                   Dtype dtype, const Reduction& reduction) {
  if (!at::isReducedFloatingType(table.scalar_type()) || reduction.op != Reduce::kSum ||
      !reduction.include_self || !table.is_non_overlapping_and_dense()) {
    return std::nullopt;
  }
  kernels::IndexedSpace space = original;
  space.table = nullptr;
  int64_t points = 1;
  for (kernels::Axis& axis : std::span(space.axes, space.rank)) {
    points *= axis.size;
    axis.table *= 2;
  }
  for (int64_t& step : space.steps) step *= 2;
  auto plan = kernels::plan_atomic(space, dtype, reduction, call.limits());
  const bool suits =
      plan && plan->atomics_per_row() < kernels::kMinSortedAtomics && table.numel() <= points;
  return suits ? plan : std::nullopt;
}

void reduce_in_float_copy(Call& call, const Tensor& initial, const Selection& selection,
                          Access& access, kernels::AtomicPlan& plan) {
  const int64_t count = selection.table.numel();
  auto* sums = call.scratch<float>(count);
  plan.table = reinterpret_cast<std::byte*>(sums);

  const EarlyCheck check(call, selection, access);
  call.fill_bytes(sums, 0, count * int64_t{sizeof(float)});
  call.launch(plan, check.report);
  initialize(call, initial, {Gate::kVerdict, check.gate});
  call.launch(kernels::AddRounded{access.space().table, sums, count, plan.dtype}, call.limits(),
              check.gate);
}

void reduce_by_sorting(Call& call, const Tensor& initial, const Selection& selection,
                       Access& access, Dtype dtype, const Reduction& reduction) {
  auto plan = kernels::plan_grouped(access.space(), dtype, reduction);
  if (!plan) return check_and_leave_to_stock(call, selection);

  const EarlyCheck check(call, selection, access);
  sort_by_target(call, *plan, check.report);
  const RunPasses passes(call, plan->runs);
  initialize(call, initial, {Gate::kVerdict, check.gate});
  passes.launch(check.gate);
}

}  // namespace

void overwrite(Call& call, const Tensor& initial, const Selection& selection, const Dense& values) {
  // Of several values for one element, the last must win, as it does on the CPU.
  if (must_be_deterministic() && !selection.distinct && values.tensor.numel() > 1) {
    return reduce_into(call, initial, selection, values, {Reduce::kLast, /*include_self=*/false});
  }
  if (settles_early(call, initial, selection)) return;
  Store store(call, selection, values);
  if (!store.is_planned()) return check_and_leave_to_stock(call, selection);
  const Guarded guarded = store.access().guard();
  initialize(call, initial, guarded);
  store.launch(guarded);
}

void reduce_into(Call& call, const Tensor& initial, const Selection& selection, const Dense& values,
                 const Reduction& reduction, Order order) {
  if (settles_early(call, initial, selection)) return;
  if (values.tensor.is_cpu()) {  // only the move takes a constant as it is
    const Tensor on_device = call.empty({}, values.tensor.scalar_type());
    assign(call, on_device, values.tensor);
    return reduce_into(call, initial, selection, on_device, reduction, order);
  }
  const std::optional<Dtype> dtype = reducing_type(selection.table.scalar_type(), reduction.op);
  Access access(call, selection, values, Writes::kTable);
  if (!dtype || !access.is_plannable()) return check_and_leave_to_stock(call, selection);
  split_elements(access.space(), *dtype);

  const bool order_shows = kernels::is_floating(*dtype) && !selection.distinct;
  const bool needs_order = order_shows && (order == Order::kFixed || must_be_deterministic());
  // Only the sorting path knows an ignored index from a bad one.
  const bool must_sort = needs_order || access.space().lists[0].ignores;
  if (!must_sort) {
    if (kernels::has_atomics(*dtype, reduction.op)) {
      return reduce_with_atomics(call, initial, selection, access, *dtype, reduction);
    }
    if (auto plan = plan_float_copy(call, selection.table, access.space(), *dtype, reduction)) {
      return reduce_in_float_copy(call, initial, selection, access, *plan);
    }
  }
  reduce_by_sorting(call, initial, selection, access, *dtype, reduction);
}

}  // namespace surefoot::backend
