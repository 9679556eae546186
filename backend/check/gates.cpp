#include "backend/check/gates.h"

#include "kernels/faults/check_pass.h"
#include "kernels/indexing/space.h"

namespace surefoot::backend {

CheckPlan arrange_check(CheckedCall& call, const IndexCheck& check, FirstWrite first_write,
                        int64_t blocks) {
  using kernels::Gate;
  const Form form = call.outputs.form();
  if (check.is_trusted()) {  // an earlier kernel may have checked what the lists were made from
    if (form == Form::kFunctional) return {};
    return {.writers = {Gate::kFailureFlag, call.slot()}};
  }
  if (form == Form::kFunctional) {
    const kernels::FaultSlot slot = call.open(check, /*gates=*/false);
    return {slot, {Gate::kNone, slot}};
  }
  if (first_write == FirstWrite::kScratch) {
    const kernels::FaultSlot slot = call.open(check, /*gates=*/true);
    return {slot, {Gate::kFailureFlag, slot}};
  }
  const Gate cheaper =
      first_write == FirstWrite::kAfterEveryIndex
          ? Gate::kSelfCheck
          : kernels::indexing::gate_for(check.lists(), call.device.tuning(), blocks);
  // An out= write starts with a copy of `self`, which has no indices to check for itself.
  if (form == Form::kOut || cheaper == Gate::kFailureFlag) {
    return {.writers = {Gate::kFailureFlag, run_check_pass(call, check)}};
  }
  const kernels::FaultSlot slot = call.open(check, /*gates=*/false);
  return {slot, {slot.flags != nullptr ? Gate::kSelfCheck : Gate::kNone, slot}};
}

kernels::FaultSlot run_check_pass(CheckedCall& call, const IndexCheck& check, bool* verdict) {
  const kernels::FaultSlot slot = call.open(check, /*gates=*/verdict == nullptr);
  if (slot.flags != nullptr) {
    C10_CUDA_CHECK(
        check_indices(check.lists(), slot, call.device.limits(), call.device.stream(), verdict));
  }
  return slot;
}

}  // namespace surefoot::backend
