#include "backend/check/gates.h"

#include "kernels/indexing/space.h"

namespace surefoot::backend {

CheckPlan arrange_check(Call& call, const IndexCheck& check, FirstWrite first_write) {
  using kernels::Gate;
  const Form form = call.outputs.form();
  if (check.is_trusted()) {  // an earlier kernel may have checked what the lists were made from
    if (form == Form::kFunctional) return {};
    return {.writers = {Gate::kFailureFlag, call.checks.slot()}};
  }
  if (form == Form::kFunctional) {
    const kernels::FaultSlot slot = call.checks.open(check);
    return {slot, {Gate::kNone, slot}};
  }
  if (first_write == FirstWrite::kScratch) {
    const kernels::FaultSlot slot = call.checks.open_gating(check);
    return {slot, {Gate::kFailureFlag, slot}};
  }
  const Gate cheaper = first_write == FirstWrite::kAfterEveryIndex
                           ? Gate::kSelfCheck
                           : kernels::indexing::gate_for(check.lists(), call.device.tuning());
  // An out= write starts with a copy of `self`, which has no indices to check for itself.
  if (form == Form::kOut || cheaper == Gate::kFailureFlag) {
    return {.writers = {Gate::kFailureFlag, call.checks.run_pass(check)}};
  }
  const kernels::FaultSlot slot = call.checks.open(check);
  return {slot, {slot.flags != nullptr ? Gate::kSelfCheck : Gate::kNone, slot}};
}

void check_and_leave_to_stock(Call& call, const IndexCheck& check) {
  call.checks.run_pass(check);
  call.checks.wait();
  call.leave_to_stock();
}

}  // namespace surefoot::backend
