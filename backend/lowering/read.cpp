#include "backend/lowering/read.h"

#include "backend/core/copy.h"
#include "kernels/indexing/launch.h"

namespace surefoot::backend {
namespace {

using kernels::Pattern;
using kernels::indexing::MoveDirection;

// All ones is a NaN in every floating type.
Pattern poison_for(const Tensor& table) {
  const std::byte byte{table.is_floating_point() || table.is_complex() ? uint8_t{0xFF}
                                                                       : uint8_t{0}};
  return Pattern::repeating(&byte, 1);
}

}  // namespace

void read(Call& call, const Selection& selection, const DirectOperand& output) {
  if (call.device.is_cpu() && call.outputs.form() == Form::kFunctional && !selection.is_empty()) {
    return leave_checks_to_stock(call, selection);
  }
  if (needs_no_kernel(call, selection)) return;
  // The result is staged if it would overwrite the table, which may be far larger.
  std::optional<DirectOperand> staged;
  if (may_overlap(output.tensor, selection.table)) {
    staged = call.device.allocate(selection.sizes, selection.table.scalar_type());
  }
  LoweredSelection lowered(call, selection, staged ? *staged : output, Writes::kDirect);
  if (!lowered.is_plannable()) return check_and_leave_to_stock(call, selection);
  auto plan = plan_move(lowered.space(), MoveDirection::kRead, storage_of(selection.table),
                        poison_for(selection.table), call.device.tuning());
  if (!plan) return check_and_leave_to_stock(call, selection);

  const KernelCheck check = arrange_check(call, lowered.check()).writers;
  call.device.launch(*plan, check);
  if (staged) assign(call, output.over(selection.sizes), staged->tensor, check);
}

}  // namespace surefoot::backend
