// The checks that python/surefoot/_compiled puts into graphs. They run whether or not Surefoot is
// on, and each is told the user's line.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "backend/core/compat.h"

namespace surefoot::backend::compiled {

// Checks `index` for `op`, on a tensor of `dtype` and `sizes`. Returns a bool that says whether
// every entry is good. `role` is a Role.
at::Tensor check_index(const at::Tensor& index, SchemaString op, at::ScalarType dtype,
                       at::IntArrayRef sizes, int64_t dim, int64_t size, bool wraps, int64_t role,
                       std::optional<int64_t> ignored, SchemaString file, int64_t line);

// These two return a tensor only so that a graph can depend on them.
at::Tensor check_assertion(const at::Tensor& condition, SchemaString message, SchemaString file,
                           int64_t line);
at::Tensor check_probabilities(const at::Tensor& input, const at::Tensor& target, SchemaString file,
                               int64_t line);

}  // namespace surefoot::backend::compiled
