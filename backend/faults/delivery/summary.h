// One error for any number of failed checks.
#pragma once

#include <vector>

#include "backend/faults/delivery/slot_pool.h"

namespace surefoot::backend {

// The oldest failure leads. A thread's later ones mostly follow from its first, so they are only
// counted, and so are the threads past the first few.
Fault summarize(std::vector<FailedCheck>& failures);

}  // namespace surefoot::backend
