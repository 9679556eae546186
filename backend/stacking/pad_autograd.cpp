#include "backend/stacking/pad_autograd.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/real.h>
#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>

namespace surefoot::backend {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// Outside the anonymous namespace, since its name shows in `grad_fn`.
struct Padding : torch::autograd::Function<Padding> {
  static constexpr int kOtherArguments = 3;
  static constexpr bool is_traceable = true;  // by compiled autograd, to which a saved int varies

  static Tensor forward(AutogradContext* context, at::TensorList tensors, int64_t dim,
                        kernels::stacking::Side padding_side, c10::function_ref<Tensor()> pad) {
    std::vector<int64_t> sizes;
    std::vector<int64_t> are_complex;
    for (const Tensor& tensor : tensors) {
      sizes.insert(sizes.end(), tensor.sizes().begin(), tensor.sizes().end());
      are_complex.push_back(tensor.is_complex() ? 1 : 0);
    }
    context->saved_data["sizes"] = sizes;
    context->saved_data["are_complex"] = are_complex;
    context->saved_data["is_batch_first"] = dim == 0;
    context->saved_data["pads_left"] = padding_side == kernels::stacking::Side::kLeft;
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return pad();
  }

  static variable_list backward(AutogradContext* context, const variable_list& grad_outputs) {
    const std::vector<int64_t> sizes = context->saved_data["sizes"].toIntVector();
    const std::vector<int64_t> are_complex = context->saved_data["are_complex"].toIntVector();
    const bool pads_left = context->saved_data["pads_left"].toBool();
    const int64_t dim = context->saved_data["is_batch_first"].toBool() ? 0 : 1;

    variable_list grads(are_complex.size() + kOtherArguments);
    for (size_t i = 0; i < are_complex.size(); ++i) {
      if (!context->needs_input_grad(i)) continue;
      Tensor grad = grad_outputs[0].select(dim, static_cast<int64_t>(i));
      for (int64_t d = 0; d < grad.dim(); ++d) {
        const int64_t size = sizes[i * grad.dim() + d];
        const int64_t margin = grad.sym_size(d).guard_int(__FILE__, __LINE__) - size;
        if (margin != 0) grad = grad.narrow(d, pads_left ? margin : 0, size);
      }
      grads[i] = grad.is_complex() && are_complex[i] == 0 ? at::real(grad) : grad;
    }
    return grads;
  }
};

bool has_tangent(at::TensorList tensors) {
  return std::ranges::any_of(
      tensors, [](const Tensor& tensor) { return tensor._fw_grad(/*level=*/0).defined(); });
}

Tensor record_padding(at::TensorList tensors, int64_t dim, kernels::stacking::Side padding_side,
                      c10::function_ref<Tensor()> pad) {
  if (at::GradMode::is_enabled() && std::ranges::any_of(tensors, &Tensor::requires_grad)) {
    return Padding::apply(tensors, dim, padding_side, pad);
  }
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  return pad();
}

}  // namespace surefoot::backend
