// Scalars that kernels store.
#pragma once

#include <ATen/ScalarOps.h>

#include "backend/tensors.h"
#include "kernels/common/pattern.h"

namespace surefoot::backend {

// A CPU tensor of one element. Throws, as stock does, if the type cannot hold the value.
inline Tensor constant(const at::Scalar& value, at::ScalarType dtype) {
  return at::detail::scalar_tensor_static(value, dtype, at::kCPU);
}

inline kernels::Pattern pattern_of(const Tensor& constant) {
  return kernels::Pattern::repeating(bytes_of(constant), static_cast<int>(constant.element_size()));
}

}  // namespace surefoot::backend
