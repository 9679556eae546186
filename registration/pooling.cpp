// Dense pools. The one-dimensional pools and the adaptive wrappers are stock composites,
// which arrive here by themselves; those that pool to one element arrive at mean.dim.

#include <ATen/core/Tensor.h>  // the headers below need its types, and do not include them
#include <ATen/ops/_adaptive_avg_pool2d_backward_ops.h>
#include <ATen/ops/_adaptive_avg_pool2d_ops.h>
#include <ATen/ops/_adaptive_avg_pool3d_backward_ops.h>
#include <ATen/ops/_adaptive_avg_pool3d_ops.h>
#include <ATen/ops/adaptive_avg_pool2d_ops.h>
#include <ATen/ops/adaptive_avg_pool3d_backward_ops.h>
#include <ATen/ops/adaptive_avg_pool3d_ops.h>
#include <ATen/ops/adaptive_max_pool2d_backward_ops.h>
#include <ATen/ops/adaptive_max_pool2d_ops.h>
#include <ATen/ops/adaptive_max_pool3d_backward_ops.h>
#include <ATen/ops/adaptive_max_pool3d_ops.h>
#include <ATen/ops/avg_pool2d_backward_ops.h>
#include <ATen/ops/avg_pool2d_ops.h>
#include <ATen/ops/avg_pool3d_backward_ops.h>
#include <ATen/ops/avg_pool3d_ops.h>
#include <ATen/ops/max_pool2d_ops.h>
#include <ATen/ops/max_pool2d_with_indices_backward_ops.h>
#include <ATen/ops/max_pool2d_with_indices_ops.h>
#include <ATen/ops/max_pool3d_ops.h>
#include <ATen/ops/max_pool3d_with_indices_backward_ops.h>
#include <ATen/ops/max_pool3d_with_indices_ops.h>
#include <ATen/ops/mean_ops.h>

#include "backend/pooling/average.h"
#include "backend/pooling/maximum.h"
#include "registration/bind.h"
#include "registration/plain_tensors.h"

namespace surefoot::registration {
namespace {

// Stock always writes a max pool's indices, which are several times the size of its values. Only a
// derivative needs them, or something between autograd and us that expects the usual pieces.
template <class Schema>
at::Tensor max_pool_at_autograd(c10::DispatchKeySet keys, const at::Tensor& self,
                                at::IntArrayRef kernel_size, at::IntArrayRef stride,
                                at::IntArrayRef padding, at::IntArrayRef dilation, bool ceil_mode) {
  const bool is_whole = is_on() && comes_straight_to_us(keys) && !backend::is_differentiated(self);
  return Schema::redispatch(is_whole ? keys & c10::after_autograd_keyset : decomposition_keys(),
                            self, kernel_size, stride, padding, dilation, ceil_mode);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, AutogradCUDA, m) {
  m.impl("max_pool2d", TORCH_FN(max_pool_at_autograd<ops::max_pool2d>));
  m.impl("max_pool3d", TORCH_FN(max_pool_at_autograd<ops::max_pool3d>));
}

TORCH_LIBRARY_IMPL(aten, BackendSelect, m) {
  bind<backend::avg_pool2d, ops::avg_pool2d, ops::avg_pool2d_out>(m);
  bind<backend::avg_pool3d, ops::avg_pool3d, ops::avg_pool3d_out>(m);
  bind<backend::avg_pool2d_backward, ops::avg_pool2d_backward, ops::avg_pool2d_backward_grad_input>(
      m);
  bind<backend::avg_pool3d_backward, ops::avg_pool3d_backward, ops::avg_pool3d_backward_grad_input>(
      m);
  bind<backend::adaptive_avg_pool2d, ops::_adaptive_avg_pool2d, ops::adaptive_avg_pool2d_out>(m);
  bind<backend::adaptive_avg_pool3d, ops::_adaptive_avg_pool3d, ops::adaptive_avg_pool3d_out>(m);
  bind<backend::adaptive_avg_pool2d_backward, ops::_adaptive_avg_pool2d_backward>(m);
  bind<backend::adaptive_avg_pool3d_backward, ops::_adaptive_avg_pool3d_backward,
       ops::adaptive_avg_pool3d_backward_grad_input>(m);
  bind<backend::mean, ops::mean_dim, ops::mean_out>(m);

  using backend::MaxPool;
  bind<MaxPool<2>::values, ops::max_pool2d>(m);
  bind<MaxPool<2>::with_indices, ops::max_pool2d_with_indices, ops::max_pool2d_with_indices_out>(m);
  bind<MaxPool<2>::backward, ops::max_pool2d_with_indices_backward,
       ops::max_pool2d_with_indices_backward_grad_input>(m);
  bind<MaxPool<2>::adaptive, ops::adaptive_max_pool2d, ops::adaptive_max_pool2d_out>(m);
  bind<MaxPool<2>::adaptive_backward, ops::adaptive_max_pool2d_backward,
       ops::adaptive_max_pool2d_backward_grad_input>(m);
  bind<MaxPool<3>::values, ops::max_pool3d>(m);
  bind<MaxPool<3>::with_indices, ops::max_pool3d_with_indices, ops::max_pool3d_with_indices_out>(m);
  bind<MaxPool<3>::backward, ops::max_pool3d_with_indices_backward,
       ops::max_pool3d_with_indices_backward_grad_input>(m);
  bind<MaxPool<3>::adaptive, ops::adaptive_max_pool3d, ops::adaptive_max_pool3d_out>(m);
  bind<MaxPool<3>::adaptive_backward, ops::adaptive_max_pool3d_backward,
       ops::adaptive_max_pool3d_backward_grad_input>(m);
}

}  // namespace surefoot::registration
