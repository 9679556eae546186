// The bodies of the copies family. Each declines a call on the CPU, an empty one, and whatever
// stock would refuse: stock then words the error itself.
#pragma once

#include "backend/core/call.h"
#include "kernels/copies/axis_map.h"

namespace surefoot::backend {

// Whether a clone would change the order of elements in memory, or close gaps between them. Stock
// makes any other with one memcpy.
inline bool is_rearranged(const Tensor& self, std::optional<at::MemoryFormat> memory_format) {
  const at::MemoryFormat format = memory_format.value_or(at::MemoryFormat::Preserve);
  return format == at::MemoryFormat::Preserve ? !self.is_non_overlapping_and_dense()
                                              : !self.is_contiguous(format);
}

// `self` is copyable.
void clone(Call& call, const Tensor& self, std::optional<at::MemoryFormat> memory_format);

void roll(Call& call, const Tensor& self, c10::SymIntArrayRef shifts, at::IntArrayRef dims);

void constant_pad_nd(Call& call, const Tensor& self, c10::SymIntArrayRef pad,
                     const at::Scalar& value);

// `rank` is the number of dimensions that the op pads.
void pad_from_edges(Call& call, kernels::copies::Edge edge, int rank, const Tensor& self,
                    c10::SymIntArrayRef padding);
void pad_from_edges_backward(Call& call, kernels::copies::Edge edge, int rank,
                             const Tensor& grad_output, const Tensor& self,
                             c10::SymIntArrayRef padding);

}  // namespace surefoot::backend
