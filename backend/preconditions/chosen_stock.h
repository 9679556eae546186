// Lets an op that the user has given to stock go on without a wait, on checked copies.
#pragma once

#include "backend/lowering/selection.h"

namespace surefoot::backend::checked {

// Checks the lists, and leaves the call to stock with a copy of each. Does neither, and returns
// false, if the call must wait: stock's kernel would write to a tensor that the user holds, or the
// sanitizer cannot mend a list.
bool leave_to_stock_with_copies(Call& call, const Selection& selection);

}  // namespace surefoot::backend::checked
