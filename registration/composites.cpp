// Ops that stock decomposes into arithmetic on their index. They get the device mix rule, and
// whatever check their pieces would lack. The sparse gradients need one, since whatever takes a
// sparse tensor trusts it. cross_entropy is fused where nothing needs to see its pieces.

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/_gather_sparse_backward_ops.h>
#include <ATen/ops/cross_entropy_loss_ops.h>
#include <ATen/ops/embedding_sparse_backward_ops.h>
#include <ATen/ops/nll_loss_nd_ops.h>

#include "backend/losses/cross_entropy_autograd.h"
#include "backend/preconditions/index_alone.h"
#include "registration/bind.h"
#include "registration/plain_tensors.h"

namespace surefoot::registration {
namespace {

using at::Tensor;

// Where the call would have gone without a kernel of ours.
c10::DispatchKeySet stock_keys(c10::DispatchKeySet keys) {
  return keys.has_any(c10::autograd_dispatch_keyset) ? decomposition_keys() : keys & kBelowSurefoot;
}

Tensor beside(const Tensor& data, const backend::ArgumentName& name, const Tensor& index) {
  if (!is_on() || index.device() == data.device()) return index;
  if (at::isTensorSubclassLike(index)) return index.to(data.device());  // it may have no storage
  return backend::localize(name, data.device(), index);
}

// SUREFOOT_STOCK=nll_loss means every loss over class labels.
bool prefers_stock_loss() {
  static const backend::OpGroup& labels = *backend::OpGroup::of(ops::nll_loss_nd::name);
  return backend::groups_on_stock.load(std::memory_order_relaxed) != 0 &&
         (is_on_stock(*backend::cross_entropy_op.group, false) || is_on_stock(labels, false));
}

Tensor cross_entropy(c10::DispatchKeySet keys, const Tensor& self, const Tensor& target,
                     const std::optional<Tensor>& weight, int64_t reduction,
                     c10::SymInt ignore_index,  // NOLINT(performance-unnecessary-value-param)
                     double label_smoothing) {
  // Probabilities are data. Labels on the CPU stay, so that nll_loss checks them there.
  const bool smooths = label_smoothing > 0 && target.is_cuda() && !target.is_floating_point();
  const Tensor labels =
      smooths ? beside(self, {ops::cross_entropy_loss::name, "target"}, target) : target;
  const auto run = [&](const Tensor& given) {
    return ops::cross_entropy_loss::redispatch(stock_keys(keys), self, given, weight, reduction,
                                               ignore_index, label_smoothing);
  };
  if (!is_on() || !comes_straight_to_us(keys) || !is_plain(self) || self.dim() == 0) {
    return run(labels);
  }
  const backend::CrossEntropy loss{
      self,           labels, weight.value_or(Tensor()), reduction, ignore_index.expect_int(),
      label_smoothing};
  if (!can_fuse(loss) || !can_record(loss) || prefers_stock_loss()) {
    return smooths ? smoothed_cross_entropy(loss, run) : run(labels);
  }
  if (backend::are_calls_observed.load(std::memory_order_relaxed)) {
    observe(backend::cross_entropy_op, self.device(),
            {self, labels, weight, reduction, ignore_index, label_smoothing});
  }
  return record_cross_entropy(loss);
}

// Stock views the labels of a sequence or a volume as an image's before nll_loss2d gets them. An
// error's position must index the caller's own.
Tensor nll_loss_nd(c10::DispatchKeySet keys, const Tensor& self, const Tensor& target,
                   const std::optional<Tensor>& weight, int64_t reduction,
                   c10::SymInt ignore_index) {
  const bool is_reshaped = is_on() && is_plain(target) && target.dim() > 1;
  const auto shape =
      backend::scoped(backend::given_sizes, is_reshaped ? target.sizes() : at::IntArrayRef());
  return ops::nll_loss_nd::redispatch(stock_keys(keys), self, target, weight, reduction,
                                      std::move(ignore_index));
}

backend::Op embedding_gradient_op(ops::embedding_sparse_backward::name);
backend::Op gather_gradient_op(ops::_gather_sparse_backward::name);

Tensor sparse_embedding_gradient(c10::DispatchKeySet keys, const Tensor& grad,
                                 const Tensor& indices, int64_t num_weights, int64_t padding_idx,
                                 bool scale_grad_by_freq) {
  Tensor ids = beside(grad, {embedding_gradient_op.name, "indices"}, indices);
  if (is_on() && is_plain(ids) && is_plain(grad) && grad.dim() != 0) {
    const Unseen unseen;
    backend::require_storage({embedding_gradient_op.name, "grad"}, grad);
    ids = backend::check_for_stock(embedding_gradient_op,
                                   {grad.scalar_type(), {num_weights, grad.size(-1)}}, ids,
                                   {.size = num_weights, .role = backend::Role::kToken});
  }
  return ops::embedding_sparse_backward::redispatch(stock_keys(keys), grad, ids, num_weights,
                                                    padding_idx, scale_grad_by_freq);
}

Tensor sparse_gather_gradient(c10::DispatchKeySet keys, const Tensor& self, int64_t dim,
                              const Tensor& index, const Tensor& grad) {
  Tensor ids = beside(self, {gather_gradient_op.name, "index"}, index);
  if (is_on() && is_plain(ids) && is_plain(grad) && is_plain(self) && self.dim() != 0) {
    const Unseen unseen;
    const backend::Bounds bounds{c10::maybe_wrap_dim(dim, self.dim()), self.size(dim)};
    backend::require_storage({gather_gradient_op.name, "grad"}, grad);
    ids = backend::check_for_stock(gather_gradient_op, backend::Subject::of(self), ids, bounds);
  }
  return ops::_gather_sparse_backward::redispatch(stock_keys(keys), self, dim, ids, grad);
}

}  // namespace

// Inference mode skips the autograd keys, and so does a bag's backward pass.
TORCH_LIBRARY_FRAGMENT(aten, m) {
  using c10::DispatchKey;
  for (const DispatchKey key :
       {DispatchKey::AutogradCPU, DispatchKey::AutogradCUDA, DispatchKey::BackendSelect}) {
    // It has nothing to do without a CUDA tensor, whose key outranks the CPU's.
    if (key != DispatchKey::AutogradCPU) m.impl("cross_entropy_loss", key, TORCH_FN(cross_entropy));
    m.impl("nll_loss_nd", key, TORCH_FN(nll_loss_nd));
    m.impl("embedding_sparse_backward", key, TORCH_FN(sparse_embedding_gradient));
    m.impl("_gather_sparse_backward", key, TORCH_FN(sparse_gather_gradient));
  }
}

}  // namespace surefoot::registration
