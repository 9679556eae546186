// Runs an indexed write on whichever primitive suits it.
#pragma once

#include "backend/lowering/lowered_selection.h"
#include "kernels/indexing/scatter/reduction.h"

namespace surefoot::backend {

using kernels::indexing::Reduce;
using kernels::indexing::Reduction;

// Whether a floating sum may come out differently from run to run, as it may in stock's kernel.
// The deterministic flag overrules it.
enum class Order : uint8_t { kAny, kFixed };

// In both, the selection's table is the call's output. Unless the call is in place, it first takes
// the contents of `initial`. `initial` and `values` may be constants.

void overwrite(CheckedCall& call, const Tensor& initial, Selection selection, DirectOperand values);

void reduce_into(CheckedCall& call, const Tensor& initial, Selection selection,
                 DirectOperand values, const Reduction& reduction, Order order = Order::kAny);

}  // namespace surefoot::backend
