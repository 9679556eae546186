// A mask that is broadcast over the last dimensions is scanned once for each row, not each element.

#include <ATen/ops/count_nonzero.h>
#include <c10/util/accumulate.h>

#include "backend/core/copy.h"
#include "backend/indexing/ops.h"
#include "backend/lowering/mask.h"
#include "backend/lowering/output.h"
#include "backend/lowering/read.h"
#include "backend/lowering/write.h"

namespace surefoot::backend {
namespace {

// The mask without the trailing dimensions along which it does not change.
Tensor row_mask(const Tensor& mask) {
  int64_t rank = mask.dim();
  while (rank > 0 && (mask.size(rank - 1) == 1 || mask.stride(rank - 1) == 0)) --rank;
  if (rank == mask.dim() || mask.numel() == 0) return mask;
  return mask.as_strided(mask.sizes().slice(0, rank), mask.strides().slice(0, rank));
}

// The rows at `positions`, which count through the table's first `mask_rank` dimensions.
Selection rows_at(CheckedCall& call, const Tensor& table, int64_t mask_rank,
                  const Index& positions) {
  Selection selection{.table = table, .distinct = true};
  selection.add_indexed_axes(positions.sizes());
  selection.keep(mask_rank, table.dim());
  add_positions(call, selection, 0, mask_rank, positions, 1);
  return selection;
}

}  // namespace

void masked_select(CheckedCall& call, const Tensor& self, const Index& mask) {
  if (call.device.is_cpu() || call.prefers_stock() || mask.scalar_type() != at::kBool) {
    return call.leave_to_stock();
  }
  const auto [flags, table] = at::expand_outplace(mask, self);
  require_no_overlap(call, *table, *flags);
  const Tensor rows = row_mask(*flags);
  const Selection selection =
      rows_at(call, *table, rows.dim(), true_positions(call, self, Index(rows)));
  const Tensor& output =
      call.outputs.set(0, c10::multiply_integers(selection.sizes), {}, self.scalar_type());
  read(call, selection, DirectOperand::unflattened(output, selection.sizes));
}

void masked_scatter(CheckedCall& call, const Tensor& self, const Index& mask,
                    const Tensor& source) {
  if (mask.scalar_type() != at::kBool || source.scalar_type() != self.scalar_type()) {
    return call.leave_to_stock();
  }
  require_no_overlap(call);
  const Tensor initial = call.outputs.form() == Form::kInPlace
                             ? self
                             : self.expand(at::infer_size_dimvector(self.sizes(), mask.sizes()));
  const Tensor rows = row_mask(mask.expand(initial.sizes()));
  const Tensor& output = call.outputs.set(0, initial.sizes(), {}, self.scalar_type());
  if (output.numel() == 0) return;

  const Bounds supply{.size = source.numel(),
                      .role = Role::kMaskCount,
                      .row_elements = output.numel() / rows.numel()};
  const auto check_count = [&](const Tensor& count) {
    IndexCheck check(output);
    check.add(Index(count), supply);
    run_check_pass(call, check);
    return count;
  };
  const int64_t room = supply.size / supply.row_elements;
  Tensor count;
  if (call.device.is_cpu() || call.prefers_stock()) {
    count = check_count(at::count_nonzero(rows));
    call.leave_to_stock();
  } else {
    const PaddedPositions found = padded_true_positions(call, rows, room);
    const Selection selection = rows_at(call, output, rows.dim(), found.positions);
    const Tensor values = contiguous(call, source).view({-1});
    count = check_count(found.count);
    overwrite(call, initial_values(call, initial), selection,
              DirectOperand::unflattened(values, selection.sizes));
  }
  // Stock's kernel asserts if the source is too short, so then it gets a mask that selects nothing.
  if (call.route() == Call::Route::kStock && !call.waits())
    *mask.argument = mask.logical_and(count.le(room));
}

// Stock's kernel is safe and at the memory limit. These are bound only for the device mix rule, on
// which the backward pass of masked_scatter depends.

void masked_fill(CheckedCall& call, const Tensor& /*self*/, const Index& /*mask*/,
                 const Scalar& /*value*/) {
  call.decline();
}

void masked_fill_tensor(CheckedCall& call, const Tensor& /*self*/, const Index& /*mask*/,
                        const Value& value) {
  TORCH_CHECK(value.is_cpu() || !call.device.is_cpu(), call.name(),
              ": Expected inputs to be on same device, but the value is on ", value.device(),
              " and the tensor to fill is on the CPU");
  call.decline();
}

}  // namespace surefoot::backend
