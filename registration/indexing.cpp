#include <ATen/core/Tensor.h>
#include <ATen/ops/_embedding_bag_backward_ops.h>
#include <ATen/ops/_embedding_bag_dense_backward_ops.h>
#include <ATen/ops/_embedding_bag_forward_only_ops.h>
#include <ATen/ops/_embedding_bag_ops.h>
#include <ATen/ops/_embedding_bag_per_sample_weights_backward_ops.h>
#include <ATen/ops/_index_put_impl_ops.h>
#include <ATen/ops/embedding_dense_backward_ops.h>
#include <ATen/ops/embedding_ops.h>
#include <ATen/ops/embedding_renorm_ops.h>
#include <ATen/ops/gather_ops.h>
#include <ATen/ops/index_add_ops.h>
#include <ATen/ops/index_copy_ops.h>
#include <ATen/ops/index_fill_ops.h>
#include <ATen/ops/index_ops.h>
#include <ATen/ops/index_put_ops.h>
#include <ATen/ops/index_reduce_ops.h>
#include <ATen/ops/index_select_ops.h>
#include <ATen/ops/masked_fill_ops.h>
#include <ATen/ops/masked_scatter_ops.h>
#include <ATen/ops/masked_select_ops.h>
#include <ATen/ops/nll_loss2d_backward_ops.h>
#include <ATen/ops/nll_loss2d_forward_ops.h>
#include <ATen/ops/nll_loss_backward_ops.h>
#include <ATen/ops/nll_loss_forward_ops.h>
#include <ATen/ops/one_hot_ops.h>
#include <ATen/ops/put_ops.h>
#include <ATen/ops/scatter_add_ops.h>
#include <ATen/ops/scatter_ops.h>
#include <ATen/ops/scatter_reduce_ops.h>
#include <ATen/ops/take_along_dim_ops.h>
#include <ATen/ops/take_ops.h>

#include "backend/indexing/ops.h"
#include "registration/bind.h"

namespace surefoot::registration {

TORCH_LIBRARY_IMPL(aten, BackendSelect, m) {
  bind<backend::index, ops::index_Tensor, ops::index_Tensor_out>(m);
  bind<backend::index_select, ops::index_select_out>(m);  // sparse.cpp has the functional form
  bind<backend::gather, ops::gather, ops::gather_out>(m);
  bind<backend::take, ops::take, ops::take_out>(m);
  bind<backend::take_along_dim, ops::take_along_dim, ops::take_along_dim_out>(m);
  bind<backend::masked_select, ops::masked_select, ops::masked_select_out>(m);
  bind<backend::one_hot, ops::one_hot>(m);

  bind<backend::index_put, ops::index_put, ops::index_put_, ops::index_put_out>(m);
  bind<backend::index_put_impl, ops::_index_put_impl_>(m);
  bind<backend::index_add, ops::index_add, ops::index_add_, ops::index_add_out>(m);
  bind<backend::index_copy, ops::index_copy, ops::index_copy_, ops::index_copy_out>(m);
  bind<backend::index_fill, ops::index_fill_int_Scalar, ops::index_fill__int_Scalar,
       ops::index_fill_int_Scalar_out>(m);
  bind<backend::index_fill_tensor, ops::index_fill_int_Tensor, ops::index_fill__int_Tensor,
       ops::index_fill_int_Tensor_out>(m);
  bind<backend::index_reduce, ops::index_reduce, ops::index_reduce_, ops::index_reduce_out>(m);
  bind<backend::put, ops::put, ops::put_, ops::put_out>(m);
  bind<backend::scatter, ops::scatter_src, ops::scatter__src, ops::scatter_src_out>(m);
  bind<backend::scatter_value, ops::scatter_value, ops::scatter__value, ops::scatter_value_out>(m);
  bind<backend::scatter_with_op, ops::scatter_reduce, ops::scatter__reduce,
       ops::scatter_reduce_out>(m);
  bind<backend::scatter_value_with_op, ops::scatter_value_reduce, ops::scatter__value_reduce,
       ops::scatter_value_reduce_out>(m);
  bind<backend::scatter_add, ops::scatter_add, ops::scatter_add_, ops::scatter_add_out>(m);
  bind<backend::scatter_reduce, ops::scatter_reduce_two, ops::scatter_reduce__two,
       ops::scatter_reduce_two_out>(m);
  bind<backend::masked_fill, ops::masked_fill__Scalar>(m);
  bind<backend::masked_fill_tensor, ops::masked_fill__Tensor>(m);
  bind<backend::masked_scatter, ops::masked_scatter, ops::masked_scatter_, ops::masked_scatter_out>(
      m);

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
