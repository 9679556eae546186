#include "backend/losses/cross_entropy_autograd.h"

#include <ATen/SavedTensorHooks.h>
#include <ATen/TensorOperators.h>
#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/where.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/csrc/autograd/graph_task.h>

namespace surefoot::backend {
namespace {

// The gradient in ordinary ops, which autograd, modes and transforms can follow.
Tensor decomposed_gradient(const CrossEntropy& saved, const Tensor& statistics, Tensor upstream) {
  const int64_t dim = saved.class_dim();
  const c10::SymInt classes = saved.logits.sym_size(dim);
  const Tensor labels = saved.labels.unsqueeze(dim);
  const Tensor has_label = (labels != saved.ignore_index) & (labels >= 0) & labels.lt(classes);
  const Tensor softmax =
      at::where(has_label, saved.logits, 0).softmax(dim, statistics.scalar_type());

  Tensor wanted = at::zeros_like(softmax).scatter(dim, labels * has_label, 1 - saved.smoothing) +
                  saved.smoothing / static_cast<double>(classes.guard_int(__FILE__, __LINE__));
  if (saved.weight.defined()) {
    c10::DimVector sizes(softmax.dim(), 1);
    sizes[dim] = -1;
    wanted = wanted * saved.weight.view(sizes);
  }
  if (saved.reduction == at::Reduction::None) upstream = upstream.unsqueeze(dim);
  if (saved.reduction == at::Reduction::Mean) {
    upstream = upstream / at::where(has_label, statistics[-1][1], 1);
  }
  const Tensor gradient = (softmax * wanted.sum(dim, /*keepdim=*/true) - wanted) * upstream;
  return at::where(has_label, gradient, 0).to(saved.logits.scalar_type());
}

}  // namespace

// Outside the anonymous namespace, since its name shows in `grad_fn`. The copy of the logits is a
// second result, which nobody sees, so that a second derivative can flow through it.
struct FusedCrossEntropy : torch::autograd::Function<FusedCrossEntropy> {
  using Context = torch::autograd::AutogradContext;
  using Tensors = torch::autograd::variable_list;

  static constexpr bool is_traceable = true;  // by compiled autograd, to which a saved int varies

  static Tensors forward(Context* context, const Tensor& /*logits*/, const CrossEntropy* loss) {
    const FusedLoss results = fused_cross_entropy(*loss, /*saves=*/true);
    context->set_materialize_grads(false);
    context->save_for_backward(
        {results.saved_logits, loss->labels, loss->weight, results.statistics});
    context->saved_data["options"] = std::vector<int64_t>{loss->reduction, loss->ignore_index};
    context->saved_data["smoothing"] = std::vector<double>{loss->smoothing};
    return {results.loss, results.saved_logits};
  }

  static Tensors backward(Context* context, const Tensors& grad_outputs) {
    const Tensor& upstream = grad_outputs[0];
    const Tensor& through_copy = grad_outputs[1];
    if (!upstream.defined()) return {through_copy, Tensor()};
    const Tensors tensors = context->get_saved_variables();
    const std::vector<int64_t> options = context->saved_data["options"].toIntVector();
    const CrossEntropy saved{tensors[0], tensors[1],
                             tensors[2], options[0],
                             options[1], context->saved_data["smoothing"].toDoubleVector()[0]};
    const bool is_followed = at::GradMode::is_enabled() || at::isTensorSubclassLike(upstream) ||
                             at::isTensorSubclassLike(saved.logits) || is_dual(upstream) ||
                             upstream._is_zerotensor();
    const Tensor gradient =
        is_followed
            ? decomposed_gradient(saved, tensors[3], upstream)
            : fused_cross_entropy_gradient(saved, tensors[3], upstream.resolve_neg(),
                                           !torch::autograd::get_current_graph_task_keep_graph());
    return {through_copy.defined() ? gradient + through_copy : gradient, Tensor()};
  }
};

bool can_record(const CrossEntropy& loss) {
  if (is_dual(loss.logits) || is_differentiated(loss.weight)) return false;
  // A checkpoint's hooks demand the same saved tensors of a second run, which may have Surefoot
  // off. Other hooks could keep the copy, which the gradient overwrites.
  return !records_gradient(loss.logits) ||
         at::SavedTensorDefaultHooks::get_tls_state().stack.empty();
}

Tensor record_cross_entropy(const CrossEntropy& loss) {
  if (records_gradient(loss.logits)) return FusedCrossEntropy::apply(loss.logits, &loss)[0];
  return fused_cross_entropy(loss, /*saves=*/false).loss;
}

}  // namespace surefoot::backend
