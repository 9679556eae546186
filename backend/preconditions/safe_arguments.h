// Checks for callers that `bind` cannot serve: sparse tensors, another library's ops, decomposed
// ops and the user's own kernels. Each is a whole call of `op`, and is given plain tensors.
#pragma once

#include <utility>

#include "backend/core/call.h"

namespace surefoot::backend::checked {

// These return what stock may be given in place of the indices.

// Those of a new COO tensor.
Tensor safe_coordinates(Op& op, const Tensor& indices, const Tensor& values, at::IntArrayRef sizes);

// The compressed and the plain indices of a new tensor. Without `sizes`, stock infers them.
std::pair<Tensor, Tensor> safe_compressed(Op& op, const Tensor& compressed, const Tensor& plain,
                                          const Tensor& values, at::OptionalIntArrayRef sizes,
                                          at::Layout layout);

// Those of index_select on a sparse tensor.
Tensor safe_sparse_selection(Op& op, const Tensor& self, int64_t dim, const Tensor& index);

// Those that a sparse gradient will hold, for a tensor of `sizes`.
Tensor safe_gradient_ids(Op& op, const Tensor& ids, const Tensor& grad, at::IntArrayRef sizes,
                         const Bounds& bounds);

// Rows of an image's number and four corners.
Tensor safe_boxes(Op& op, const Tensor& features, const Tensor& boxes, int64_t images);

// For an op that is about to be decomposed into ones which forgive a bad index.
void check_before_decomposition(Op& op, const Tensor& index, at::ScalarType dtype,
                                at::IntArrayRef sizes, const Bounds& bounds);

// surefoot::check_index.
Tensor check_index(const Tensor& index, int64_t size);

}  // namespace surefoot::backend::checked
