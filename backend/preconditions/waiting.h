// Whether the check in front of a stock kernel is waited for.
#pragma once

#include "backend/core/call.h"

namespace surefoot::backend::checked {

// When a guard raises in deferred mode. In strict mode all raise at their call, and in a capture
// none can.
enum class Raises : uint8_t {
  kLate,
  kAtTheCall,        // unless SUREFOOT_DEFER_ALL is set
  kAlwaysAtTheCall,  // since the result would carry the bad values to unguarded ops
};

bool waits(const Call& call, Raises raises);

// Overrides SUREFOOT_DEFER_ALL for the process, and returns what held before.
bool swap_defer_all(bool on);

}  // namespace surefoot::backend::checked
