// Runs an indexed read.
#pragma once

#include "backend/lowering/lowered_selection.h"

namespace surefoot::backend {

// Copies the selected elements to `output`.
void read(CheckedCall& call, const Selection& selection, const DirectOperand& output);

}  // namespace surefoot::backend
