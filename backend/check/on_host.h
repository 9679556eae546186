// The same rules for CPU tensors, where stock's kernels would read outside a tensor in silence.
#pragma once

#include <array>
#include <span>

#include "backend/core/tensors.h"
#include "backend/faults/message/fault.h"
#include "kernels/preconditions/check_plan.h"

namespace surefoot::backend::checked {

// These give a report for each list, as the kernels number them. One with a count of 0 is good.

// For floating values.
std::array<kernels::FaultReport, 1> check_on_host(
    const Tensor& values, const kernels::preconditions::ElementRule& test,
    const kernels::preconditions::RuledColumns& columns);

// For integers.
std::array<kernels::FaultReport, 2> check_on_host(const Tensor& values,
                                                  const kernels::preconditions::RowRule& test);

// Throws for the first report that is not good.
void raise_first(CallInfo call, std::span<const kernels::FaultReport> reports);

}  // namespace surefoot::backend::checked
