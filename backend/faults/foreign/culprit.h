// The wording of the report on a dead context.
#pragma once

#include <string>
#include <vector>

#include "backend/faults/foreign/marks.h"

namespace surefoot::backend {

// At most 15 lines. `calls` are the recent ones of the dead devices, oldest first.
std::string describe_death(const char* cause, const std::vector<ForeignCall>& calls);

}  // namespace surefoot::backend
