// Strided copies, rolls and padding. `contiguous`, `reshape` and `flatten` are stock composites,
// which arrive at clone if they must copy.

#include <ATen/core/Tensor.h>  // the headers below need its types, and do not include them
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/clone_ops.h>
#include <ATen/ops/constant_pad_nd_ops.h>
#include <ATen/ops/reflection_pad1d_backward_ops.h>
#include <ATen/ops/reflection_pad1d_ops.h>
#include <ATen/ops/reflection_pad2d_backward_ops.h>
#include <ATen/ops/reflection_pad2d_ops.h>
#include <ATen/ops/reflection_pad3d_backward_ops.h>
#include <ATen/ops/reflection_pad3d_ops.h>
#include <ATen/ops/replication_pad1d_backward_ops.h>
#include <ATen/ops/replication_pad1d_ops.h>
#include <ATen/ops/replication_pad2d_backward_ops.h>
#include <ATen/ops/replication_pad2d_ops.h>
#include <ATen/ops/replication_pad3d_backward_ops.h>
#include <ATen/ops/replication_pad3d_ops.h>
#include <ATen/ops/roll_ops.h>

#include "backend/copies/mapped_copy.h"
#include "backend/copies/ops.h"
#include "registration/bind.h"

namespace surefoot::registration {
namespace {

using at::Tensor;
using kernels::copies::Edge;

// Clones are everywhere, and most are stock's to make. Those pay for no Call, and for one
// frame: stock's copy runs so deep that the processor mispredicts each return above it.
C10_ALWAYS_INLINE Tensor clone_if_rearranged(c10::DispatchKeySet keys, const Tensor& self,
                                             std::optional<at::MemoryFormat> memory_format) {
  const c10::DispatchKeySet below = keys & kBelowSurefoot;
  if (is_on() && below.highestPriorityTypeId() == c10::DispatchKey::CUDA &&
      backend::is_rearranged(self, memory_format) && backend::is_copyable(self)) {
    return detail::Kernel<backend::clone, ops::clone>::entry(keys, self, memory_format);
  }
  // Unlike ops::clone::redispatch, this is inlined.
  static const auto op =
      c10::Dispatcher::singleton().findSchemaOrThrow("aten::clone", "").typed<ops::clone::schema>();
  return op.redispatch(below, self, memory_format);
}

template <Edge kEdge, int kRank>
void pad(backend::Call& call, const Tensor& self, c10::SymIntArrayRef padding) {
  backend::pad_from_edges(call, kEdge, kRank, self, padding);
}

template <Edge kEdge, int kRank>
void pad_backward(backend::Call& call, const Tensor& grad_output, const Tensor& self,
                  c10::SymIntArrayRef padding) {
  backend::pad_from_edges_backward(call, kEdge, kRank, grad_output, self, padding);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, BackendSelect, m) {
  m.impl("clone", TORCH_FN(clone_if_rearranged));
  bind<backend::roll, ops::roll>(m);
  bind<backend::constant_pad_nd, ops::constant_pad_nd>(m);
  bind<pad<Edge::kMirror, 1>, ops::reflection_pad1d, ops::reflection_pad1d_out>(m);
  bind<pad<Edge::kMirror, 2>, ops::reflection_pad2d, ops::reflection_pad2d_out>(m);
  bind<pad<Edge::kMirror, 3>, ops::reflection_pad3d, ops::reflection_pad3d_out>(m);
  bind<pad_backward<Edge::kMirror, 1>, ops::reflection_pad1d_backward,
       ops::reflection_pad1d_backward_grad_input>(m);
  bind<pad_backward<Edge::kMirror, 2>, ops::reflection_pad2d_backward,
       ops::reflection_pad2d_backward_grad_input>(m);
  bind<pad_backward<Edge::kMirror, 3>, ops::reflection_pad3d_backward,
       ops::reflection_pad3d_backward_grad_input>(m);
  bind<pad<Edge::kClamp, 1>, ops::replication_pad1d, ops::replication_pad1d_out>(m);
  bind<pad<Edge::kClamp, 2>, ops::replication_pad2d, ops::replication_pad2d_out>(m);
  bind<pad<Edge::kClamp, 3>, ops::replication_pad3d, ops::replication_pad3d_out>(m);
  bind<pad_backward<Edge::kClamp, 1>, ops::replication_pad1d_backward,
       ops::replication_pad1d_backward_grad_input>(m);
  bind<pad_backward<Edge::kClamp, 2>, ops::replication_pad2d_backward,
       ops::replication_pad2d_backward_grad_input>(m);
  bind<pad_backward<Edge::kClamp, 3>, ops::replication_pad3d_backward,
       ops::replication_pad3d_backward_grad_input>(m);
}

}  // namespace surefoot::registration
