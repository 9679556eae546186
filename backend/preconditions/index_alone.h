// Checks of one index, for an op that neither `bind` nor `bind_check` can serve: one that is
// decomposed or compiled, one on a sparse tensor, or a kernel of the user's. Each is a whole call,
// and is given a plain tensor.
#pragma once

#include "backend/check/stock_call.h"

namespace surefoot::backend {

// Returns what stock may be given in the place of `index`.
Tensor check_for_stock(Op& op, Subject subject, const Tensor& index, const Bounds& bounds);

// For an op that is about to be decomposed into ones which forgive a bad index.
void check_before_decomposition(Op& op, const Subject& subject, const Tensor& index,
                                const Bounds& bounds);

// surefoot::check_index.
Tensor check_index(const Tensor& index, int64_t size);

// The checks that the Python package puts into compiled graphs. They run whether or not Surefoot is
// on, and each is told the user's line.
namespace compiled {

// Checks `index` for `op`, on a tensor of `dtype` and `sizes`. Returns a bool that says whether
// every entry is good. `role` is a Role.
Tensor check_index(const Tensor& index, SchemaString op, at::ScalarType dtype,
                   at::IntArrayRef sizes, int64_t dim, int64_t size, bool wraps, int64_t role,
                   std::optional<int64_t> ignored, SchemaString file, int64_t line);

// The same check, for the CPU too. Returns a copy with stand-ins.
Tensor checked_copy(const Tensor& index, SchemaString op, at::ScalarType dtype,
                    at::IntArrayRef sizes, int64_t dim, int64_t size, bool wraps, int64_t role,
                    std::optional<int64_t> ignored, SchemaString file, int64_t line);

// Runs the rule that stands in front of `op`, which is given `first`, and `argument` and `size` by
// their names. Returns a contiguous copy of `argument` with stand-ins.
Tensor checked_argument(StockRule rule, Op& op, const Tensor& argument, std::string_view name,
                        const Tensor& first, std::string_view size_name,
                        std::optional<int64_t> size, SchemaString file, int64_t line);

// These two return a tensor only so that a graph can depend on them.
Tensor check_assertion(const Tensor& condition, SchemaString message, SchemaString file,
                       int64_t line);
Tensor check_probabilities(const Tensor& input, const Tensor& target, SchemaString file,
                           int64_t line);

}  // namespace compiled
}  // namespace surefoot::backend
