// From ATen's description of a tensor to the kernels'.
#pragma once

#include <ATen/ExpandUtils.h>
#include <ATen/core/Tensor.h>
#include <c10/core/GradMode.h>

#include <cstddef>
#include <optional>

#include "kernels/common/alignment.h"
#include "kernels/common/dtype.h"
#include "kernels/common/matrix.h"

namespace surefoot::backend {

using at::Tensor;

// Reading through const_data_ptr leaves a copy-on-write tensor shared.
inline const std::byte* bytes_of(const Tensor& tensor) {
  return static_cast<const std::byte*>(tensor.const_data_ptr());
}

inline std::byte* mutable_bytes_of(const Tensor& tensor) {
  return static_cast<std::byte*>(tensor.mutable_data_ptr());
}

inline kernels::Readable storage_of(const Tensor& tensor) {
  const auto* begin = static_cast<const std::byte*>(tensor.storage().data());
  return {begin, begin + tensor.storage().nbytes()};
}

// For a tensor that kernels read, or whose mutable address has been taken.
inline kernels::Matrix matrix_of(const Tensor& tensor) {
  return {const_cast<std::byte*>(bytes_of(tensor)), tensor.stride(0) * tensor.element_size(),
          tensor.stride(1) * tensor.element_size()};
}

inline kernels::Weights weights_of(const std::optional<Tensor>& vector) {
  if (!vector.has_value() || !vector->defined()) return {};
  return {bytes_of(*vector), vector->stride(-1) * vector->element_size()};
}

// The stride along `axis` of a tensor that broadcasts against the axes ending at `end_axis`.
inline int64_t broadcast_stride(const Tensor& tensor, int64_t axis, int64_t end_axis) {
  const int64_t dim = axis - (end_axis - tensor.dim());
  const bool moves = dim >= 0 && axis < end_axis && tensor.sizes()[dim] != 1;
  return moves ? tensor.strides()[dim] : 0;
}

// 1 in the dimensions that are broadcast.
inline c10::DimVector distinct_sizes(const Tensor& tensor) {
  c10::DimVector sizes(tensor.sizes());
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (tensor.strides()[d] == 0) sizes[d] = std::min<int64_t>(sizes[d], 1);
  }
  return sizes;
}

// Without gaps, and with the dimensions in the order of `model`'s.
inline c10::DimVector dense_strides(const Tensor& model) {
  if (model.is_non_overlapping_and_dense()) return c10::DimVector(model.strides());
  return c10::DimVector(at::infer_dense_strides(model.sizes(), model.strides()));
}

// Empty for the types that no kernel computes with: complex, 8-bit floats, wide unsigned.
inline std::optional<kernels::Dtype> dtype_of(at::ScalarType type) {
  using kernels::Dtype;
  switch (type) {
    case at::kHalf:
      return Dtype::kHalf;
    case at::kBFloat16:
      return Dtype::kBFloat16;
    case at::kFloat:
      return Dtype::kFloat;
    case at::kDouble:
      return Dtype::kDouble;
    case at::kBool:
      return Dtype::kBool;
    case at::kByte:
      return Dtype::kUInt8;
    case at::kChar:
      return Dtype::kInt8;
    case at::kShort:
      return Dtype::kInt16;
    case at::kInt:
      return Dtype::kInt32;
    case at::kLong:
      return Dtype::kInt64;
    default:
      return std::nullopt;
  }
}

inline bool records_gradient(const Tensor& tensor) {
  return tensor.defined() && tensor.requires_grad() && c10::GradMode::is_enabled();
}

// Whether it has a tangent, for forward-mode AD.
inline bool is_dual(const Tensor& tensor) {
  return tensor.defined() && tensor._fw_grad(/*level=*/0).defined();
}

inline bool is_differentiated(const Tensor& tensor) {
  return records_gradient(tensor) || is_dual(tensor);
}

inline bool is_integer_index(const Tensor& index) {
  return index.scalar_type() == at::kLong || index.scalar_type() == at::kInt;
}

inline std::optional<kernels::Dtype> floating_dtype_of(const Tensor& tensor) {
  return tensor.is_floating_point() ? dtype_of(tensor.scalar_type()) : std::nullopt;
}

// Whether it is dense, and its values lie in its own memory on that kind of device.
inline bool is_plain(const at::Tensor& tensor, c10::DispatchKey backend) {
  const c10::DispatchKeySet below_views = tensor.key_set() & c10::after_ADInplaceOrView_keyset;
  return below_views.highestPriorityTypeId() == backend && tensor.has_storage();
}

}  // namespace surefoot::backend
