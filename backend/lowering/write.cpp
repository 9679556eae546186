#include "backend/lowering/write.h"

#include <ATen/Context.h>
#include <ATen/MemoryOverlap.h>

#include "backend/core/constant.h"
#include "backend/core/copy.h"
#include "backend/lowering/sort.h"
#include "kernels/indexing/launch.h"

namespace surefoot::backend {
namespace {

using kernels::Dtype;

bool must_be_deterministic() { return at::globalContext().deterministicAlgorithms(); }

// Gives the output its starting contents.
void initialize(CheckedCall& call, const Tensor& initial, const KernelCheck& check) {
  const Tensor& output = call.outputs[0];
  const Form form = call.outputs.form();
  if (form == Form::kInPlace || call.device.is_cpu() || output.is_same(initial)) return;
  if (form == Form::kOut && initial.is_cuda()) at::assert_no_partial_overlap(output, initial);
  assign(call, output, initial, check);
}

// If not, whatever shares memory with the target has been replaced by a copy.
bool finishes_early(CheckedCall& call, const Tensor& initial, Selection& selection,
                    DirectOperand& values) {
  if (!needs_no_kernel(call, selection, Writes::kTable)) {
    if (may_overlap(selection.table, values.tensor))
      values = snapshot(call, values.over(selection.sizes));
    unshare_lists(call, selection);
    return false;
  }
  if (call.route() == Call::Route::kStock) return true;
  initialize(call, initial, arrange_check(call, IndexCheck(selection.table)).writers);
  return true;
}

// The type in which kernels reduce a `type`, which may be a part of it. Empty if there is none.
std::optional<Dtype> reducing_type(at::ScalarType type, Reduce op) {
  if (op == Reduce::kLast) {
    const size_t bytes = c10::elementSize(type);
    if (bytes <= 2) return bytes == 1 ? Dtype::kUInt8 : Dtype::kInt16;
    return bytes == 4 ? Dtype::kInt32 : Dtype::kInt64;
  }
  if (type == at::kBool && op == Reduce::kMean) return std::nullopt;
  return dtype_of(is_linear(op) ? c10::toRealValueType(type) : type);
}

// Lets a kernel see a complex element as two real ones.
void split_elements(indexing::IndexedSpace& space, Dtype part) {
  const int bytes = kernels::size_of(part);
  space.add({space.element_bytes / bytes, bytes, bytes, {}});
  space.element_bytes = bytes;
}

void run(CheckedCall& call, const Tensor& initial, const IndexCheck& indices,
         const indexing::AtomicScatterPlan& plan) {
  const int64_t blocks = std::visit([](const auto& each) { return each.blocks(); }, plan.atomics);
  const KernelCheck check = arrange_check(call, indices, FirstWrite::kOutput, blocks).writers;
  initialize(call, initial, check);
  if (plan.reset) call.device.launch(*plan.reset, check);
  std::visit([&](const auto& atomics) { call.device.launch(atomics, check); }, plan.atomics);
}

void run(CheckedCall& call, const Tensor& initial, const IndexCheck& indices,
         const indexing::PartitionedPlan& plan) {
  const FirstWrite first_write =
      plan.groups == 1 ? FirstWrite::kAfterEveryIndex : FirstWrite::kOutput;
  const KernelCheck check = arrange_check(call, indices, first_write, plan.grid.blocks).writers;
  initialize(call, initial, check);
  call.device.launch(plan, check);
}

void run(CheckedCall& call, const Tensor& initial, const IndexCheck& indices,
         const indexing::MovePlan& plan) {
  const KernelCheck check = arrange_check(call, indices).writers;
  initialize(call, initial, check);
  call.device.launch(plan, check);
}

void run(CheckedCall& call, const Tensor& initial, const IndexCheck& indices,
         indexing::StagedPlan& plan) {
  const int64_t elements = plan.add.elements;
  const int64_t words = elements + (plan.counts ? elements / plan.add.row_elements.value() + 1 : 0);
  auto* scratch = call.device.scratch<uint32_t>(words);
  const CheckPlan check = arrange_check(call, indices, FirstWrite::kScratch);
  call.device.fill_bytes(scratch, 0, words * int64_t{sizeof(uint32_t)});
  const auto stage = [&](auto& atomics, uint32_t* table, const kernels::FaultSlot& slot) {
    atomics.table = reinterpret_cast<std::byte*>(table);
    call.device.launch(atomics, KernelCheck{.slot = slot});
  };
  plan.add.sums = reinterpret_cast<const float*>(scratch);
  std::visit([&](auto& sums) { stage(sums, scratch, check.first_kernel); }, plan.sums);
  if (plan.counts) {
    plan.add.counts = scratch + elements;
    stage(*plan.counts, scratch + elements, {});
  }
  initialize(call, initial, check.writers);
  call.device.launch(plan.add, check.writers);
}

void run(CheckedCall& call, const Tensor& initial, const IndexCheck& indices,
         const indexing::SortedScatterPlan& plan) {
  const CheckPlan check = arrange_check(call, indices, FirstWrite::kScratch);
  const kernels::SortBuffers sorted = sort_keys(call, plan.keys, check.first_kernel);
  const SortedPasses passes = prepare_passes(call, plan.first_pass, sorted);
  initialize(call, initial, check.writers);
  for (const auto& pass : passes) call.device.launch(pass, check.writers);
}

}  // namespace

void overwrite(CheckedCall& call, const Tensor& initial, Selection selection,
               DirectOperand values) {
  // Of several values for one element, the last must win, as it does on the CPU.
  if (must_be_deterministic() && !selection.distinct && values.tensor.numel() > 1) {
    return reduce_into(call, initial, selection, values, {Reduce::kLast, /*include_self=*/false});
  }
  if (finishes_early(call, initial, selection, values)) return;
  const bool is_constant = values.tensor.is_cpu();
  LoweredSelection lowered(call, selection, is_constant ? DirectOperand() : values, Writes::kTable);
  const auto plan = lowered.plan_move(is_constant ? pattern_of(values.tensor) : kernels::Pattern{});
  if (!plan) return leave_to_stock(call, selection);
  run(call, initial, lowered.check(), *plan);
}

void reduce_into(CheckedCall& call, const Tensor& initial, Selection selection,
                 DirectOperand values, const Reduction& reduction, Order order) {
  if (finishes_early(call, initial, selection, values)) return;
  if (values.tensor.is_cpu()) {  // only the move takes a constant as it is
    const Tensor on_device = call.device.allocate({}, values.tensor.scalar_type());
    assign(call, on_device, values.tensor);
    return reduce_into(call, initial, selection, on_device, reduction, order);
  }
  const std::optional<Dtype> dtype = reducing_type(selection.table.scalar_type(), reduction.op);
  LoweredSelection lowered(call, selection, values, Writes::kTable);
  if (!dtype || !lowered.is_plannable()) return leave_to_stock(call, selection);
  split_elements(lowered.space(), *dtype);

  const bool order_shows = kernels::is_floating(*dtype) && !selection.distinct;
  const bool needs_order = order_shows && (order == Order::kFixed || must_be_deterministic());
  const Tensor& table = selection.table;
  const bool is_gapless = table.is_non_overlapping_and_dense() && !table.is_complex();
  auto plan = plan_scatter(lowered.space(),
                           {*dtype, reduction, needs_order, is_gapless ? table.numel() : 0},
                           call.device.limits(), call.device.tuning());
  if (!plan) return leave_to_stock(call, selection);
  std::visit([&](auto& chosen) { run(call, initial, lowered.check(), chosen); }, *plan);
}

}  // namespace surefoot::backend
