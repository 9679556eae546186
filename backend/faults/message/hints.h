// The likely cause of a bad index, where the values and the call suggest one.
#pragma once

#include <string>

#include "backend/faults/message/fault.h"

namespace surefoot::backend {

// Empty if nothing does.
std::string hint(const CallInfo& call, const kernels::FaultReport& report);

}  // namespace surefoot::backend
