// The rules of a checked copy, for CPU tensors. Each throws for what breaks its rule, and `call`
// holds the lists as the kernels number them.
#pragma once

#include "backend/core/tensors.h"
#include "backend/faults/message/fault.h"
#include "kernels/preconditions/check_plan.h"

namespace surefoot::backend {

void check_on_host(CallInfo call, const Tensor& values,
                   const kernels::preconditions::ElementRule& test,
                   const kernels::preconditions::RuledColumns& columns);

// For integers.
void check_on_host(CallInfo call, const Tensor& values,
                   const kernels::preconditions::RowRule& test);

}  // namespace surefoot::backend
