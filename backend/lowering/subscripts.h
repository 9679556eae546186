// NumPy's rules for x[a, :, b], which `index` and `index_put` share.
#pragma once

#include <optional>

#include "backend/lowering/selection.h"

namespace surefoot::backend {

// Empty for subscripts that stock will refuse, and on the CPU for those with nothing to check.
std::optional<Selection> subscripted(CheckedCall& call, const Tensor& table,
                                     const Indices& indices);

// For a single mask, the selection that tests it at each element, which needs no count and so no
// wait. Its box is the whole table, so it only suits writing one value.
std::optional<Selection> where_masked(const Tensor& table, const Indices& indices);

// The strides that stock gives the result of `index`.
c10::DimVector result_strides(const Selection& selection);

}  // namespace surefoot::backend
