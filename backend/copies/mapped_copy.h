// From two tensors to a kernels::copies::Copy, and its launches.
#pragma once

#include "backend/core/call.h"
#include "kernels/common/pattern.h"
#include "kernels/copies/axis_map.h"

namespace surefoot::backend {

// How a target differs from its source. By default it does not.
struct Mapping {
  kernels::copies::Edge edge = kernels::copies::Edge::kFill;
  c10::DimVector leads;  // for each dimension, where the source starts in the target
  kernels::Pattern filler;
};

// Whether the tensor is on CUDA, is not empty, and holds in memory the values that it stands for.
inline bool is_copyable(const Tensor& tensor) {
  return tensor.is_cuda() && tensor.numel() != 0 && !tensor.is_conj() && !tensor.is_neg() &&
         !tensor._is_zerotensor();
}

// The types that stock rolls and pads with a constant in every version.
inline bool has_common_dtype(const Tensor& tensor) {
  return dtype_of(tensor.scalar_type()).has_value() || tensor.is_complex();
}

// Empty for the contiguous format, as CallOutputs takes them.
c10::DimVector strides_in(at::MemoryFormat format, at::IntArrayRef sizes);

// Fills `target`, which is dense and shares no memory with `source`.
void copy_mapped(Call& call, const Tensor& target, const Tensor& source,
                 const Mapping& mapping = {});

}  // namespace surefoot::backend
