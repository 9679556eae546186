#include "backend/indexing/move.h"

#include "backend/indexing/aliasing.h"
#include "kernels/indexing/launch.h"

namespace surefoot::backend {
namespace {

using kernels::Direction;
using kernels::Pattern;

// All ones is a NaN in every floating type.
Pattern poison_for(const Tensor& table) {
  const std::byte byte{table.is_floating_point() || table.is_complex() ? uint8_t{0xFF}
                                                                       : uint8_t{0}};
  return Pattern::repeating(&byte, 1);
}

}  // namespace

void read(Call& call, const Selection& selection, const Dense& output) {
  if (settles_without_kernels(call, selection)) return;
  // The result is staged if it would overwrite the table, which may be far larger.
  std::optional<Dense> staged;
  if (may_overlap(output.tensor, selection.table)) {
    staged = call.empty(selection.sizes, selection.table.scalar_type());
  }
  Access access(call, selection, staged ? *staged : output, Writes::kDense);
  if (!access.is_plannable()) return check_and_leave_to_stock(call, selection);
  auto plan = kernels::plan_move(access.space(), Direction::kRead, storage_of(selection.table),
                                 poison_for(selection.table));
  if (!plan) return check_and_leave_to_stock(call, selection);

  const Guarded guarded = access.guard();
  plan->gate = guarded.gate;
  call.launch(*plan, guarded.fault);
  if (staged) assign(call, output.over(selection.sizes), staged->tensor, guarded);
}

Store::Store(Call& call, const Selection& selection, const Dense& values)
    : call_(call),
      access_(call, selection, values.tensor.is_cpu() ? Dense() : values, Writes::kTable) {
  if (!access_.is_plannable()) return;
  const Tensor& source = values.tensor;
  const Pattern pattern = source.is_cpu() ? pattern_of(source) : Pattern{};
  const kernels::Readable readable =
      source.is_cpu() ? kernels::Readable{} : access_.dense_storage();
  plan_ = kernels::plan_move(access_.space(), Direction::kWrite, readable, pattern);
}

void Store::launch(const Guarded& guarded) {
  TORCH_INTERNAL_ASSERT(plan_.has_value());
  plan_->gate = guarded.gate;
  call_.launch(*plan_, guarded.fault);
}

void assign(Call& call, const Tensor& target, const Tensor& values, const Guarded& guarded) {
  if (target.numel() == 0) return;
  const Selection everything = whole(target);
  Store store(call, everything, values);
  if (store.is_planned()) return store.launch(guarded);
  // Too many axes for one launch, so take the outermost one apart.
  const Tensor source = may_overlap(target, values) ? snapshot(call, values) : values;
  for (int64_t i = 0; i < target.size(0); ++i) {
    assign(call, target.select(0, i), source.dim() == 0 ? source : source.select(0, i), guarded);
  }
}

Tensor contiguous(Call& call, const Tensor& tensor) {
  if (tensor.is_contiguous()) return tensor;
  Tensor copy = call.empty(tensor.sizes(), tensor.scalar_type());
  assign(call, copy, tensor);
  return copy;
}

}  // namespace surefoot::backend
