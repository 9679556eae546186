// Scalars that kernels store.
#pragma once

#include <ATen/ScalarOps.h>

#include <tuple>

#include "backend/core/tensors.h"
#include "kernels/common/pattern.h"

namespace surefoot::backend {

// A CPU tensor of one element. A value too large for a half type becomes an infinity. For the other
// types, it is an error.
inline Tensor rounded_constant(const at::Scalar& value, at::ScalarType dtype) {
  return at::detail::scalar_tensor_static(value, dtype, at::kCPU);
}

// The same, but it throws, as stock's kernels do, whichever type cannot hold the value.
inline Tensor constant(const at::Scalar& value, at::ScalarType dtype) {
  if (dtype == at::kHalf) std::ignore = value.toHalf();
  if (dtype == at::kBFloat16) std::ignore = value.toBFloat16();
  return rounded_constant(value, dtype);
}

inline kernels::Pattern pattern_of(const Tensor& constant) {
  return kernels::Pattern::repeating(bytes_of(constant), static_cast<int>(constant.element_size()));
}

}  // namespace surefoot::backend
