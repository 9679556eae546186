#include "backend/indexing/write.h"

#include <ATen/Context.h>
#include <ATen/MemoryOverlap.h>

#include <limits>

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

void reduce_by_sorting(Call& call, const Tensor& initial, const Selection& selection,
                       Access& access, Dtype dtype, const Reduction& reduction) {
  auto plan = kernels::plan_grouped(access.space(), dtype, reduction);
  if (!plan) return check_and_leave_to_stock(call, selection);

  // Making the keys is the check pass, unless there has been one.
  const bool is_checked = std::ranges::all_of(selection.lists, &Selection::List::trusted);
  const kernels::FaultSlot fault = is_checked ? selection.verdict.value_or(kernels::FaultSlot{})
                                              : call.watch_gated(access.check());
  sort_by_target(call, *plan, is_checked ? kernels::FaultSlot{} : fault);
  const RunPasses passes(call, plan->runs);
  initialize(call, initial, {Gate::kVerdict, fault});
  passes.launch(call.form() == Form::kFunctional ? kernels::FaultSlot{} : fault);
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
  const bool ignores = access.space().lists[0].ignores;
  if (kernels::has_atomics(*dtype, reduction.op) && !needs_order && !ignores) {
    reduce_with_atomics(call, initial, selection, access, *dtype, reduction);
  } else {
    reduce_by_sorting(call, initial, selection, access, *dtype, reduction);
  }
}

}  // namespace surefoot::backend
