// The message for values that are not indices: probabilities, rates, lengths, offsets and sums.
#pragma once

#include "backend/faults/message/fault.h"

namespace surefoot::backend {

// For a report on a list that has a Wording.
Fault describe_bad_values(const CallInfo& call, const kernels::FaultReport& report);

}  // namespace surefoot::backend
