#include "backend/lowering/read.h"

#include "backend/core/copy.h"
#include "kernels/indexing/launch.h"

namespace surefoot::backend {

void read(CheckedCall& call, const Selection& selection, const DirectOperand& output) {
  if (needs_no_kernel(call, selection, Writes::kDirect)) return;
  // The result is staged if it would overwrite the indices or the table, which may be far larger.
  bool is_shared = may_overlap(output.tensor, selection.table);
  for (const auto& list : selection.lists) is_shared |= may_overlap(output.tensor, list.index);
  std::optional<DirectOperand> staged;
  if (is_shared) {
    staged = call.device.allocate(selection.sizes, selection.table.scalar_type());
  }
  LoweredSelection lowered(call, selection, staged ? *staged : output, Writes::kDirect);
  const auto plan = lowered.plan_move();
  if (!plan) return leave_to_stock(call, selection);
  const KernelCheck check = arrange_check(call, lowered.check()).writers;
  call.device.launch(*plan, check);
  if (staged) assign(call, output.over(selection.sizes), staged->tensor, check);
}

}  // namespace surefoot::backend
