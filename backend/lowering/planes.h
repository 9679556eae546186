// Tensors of the shape [batch, channels, ...] or [channels, ...], with `rank` spatial dimensions.
#pragma once

#include "backend/core/call.h"
#include "kernels/common/planes.h"

namespace surefoot::backend {

// Whether it is such a tensor of a floating type on CUDA, in which only the batch may be empty.
bool has_planes(const Call& call, const Tensor& tensor, int rank);

// `target` is one of the call's outputs, and `indices` may be undefined.
kernels::PlaneOperands plane_operands(int rank, const Tensor& source, const Tensor& target,
                                      const Tensor& indices = {});

}  // namespace surefoot::backend
