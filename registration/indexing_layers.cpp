#include <ATen/core/Tensor.h>
#include <ATen/ops/_embedding_bag_backward_ops.h>
#include <ATen/ops/_embedding_bag_dense_backward_ops.h>
#include <ATen/ops/_embedding_bag_forward_only_ops.h>
#include <ATen/ops/_embedding_bag_ops.h>
#include <ATen/ops/_embedding_bag_per_sample_weights_backward_ops.h>
#include <ATen/ops/embedding_dense_backward_ops.h>
#include <ATen/ops/embedding_ops.h>
#include <ATen/ops/embedding_renorm_ops.h>
#include <ATen/ops/nll_loss2d_backward_ops.h>
#include <ATen/ops/nll_loss2d_forward_ops.h>
#include <ATen/ops/nll_loss_backward_ops.h>
#include <ATen/ops/nll_loss_forward_ops.h>

#include "backend/indexing/ops.h"
#include "registration/bind.h"

namespace surefoot::registration {

TORCH_LIBRARY_IMPL(aten, BackendSelect, m) {
  bind<backend::embedding, ops::embedding, ops::embedding_out>(m);
  bind<backend::embedding_dense_backward, ops::embedding_dense_backward,
       ops::embedding_dense_backward_out>(m);
  bind<backend::embedding_renorm, ops::embedding_renorm, ops::embedding_renorm_,
       ops::embedding_renorm_out>(m);
  bind<backend::embedding_bag, ops::_embedding_bag, ops::_embedding_bag_forward_only>(m);
  bind<backend::embedding_bag_backward, ops::_embedding_bag_backward>(m);
  bind<backend::embedding_bag_dense_backward, ops::_embedding_bag_dense_backward>(m);
  bind<backend::embedding_bag_weights_backward, ops::_embedding_bag_per_sample_weights_backward>(m);
  bind<backend::nll_loss, ops::nll_loss_forward, ops::nll_loss_forward_output>(m);
  bind<backend::nll_loss2d, ops::nll_loss2d_forward, ops::nll_loss2d_forward_output>(m);
  bind<backend::nll_loss_backward, ops::nll_loss_backward, ops::nll_loss_backward_grad_input>(m);
  bind<backend::nll_loss2d_backward, ops::nll_loss2d_backward, ops::nll_loss2d_backward_grad_input>(
      m);
}

}  // namespace surefoot::registration
