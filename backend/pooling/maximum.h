// Max pools. The templates' parameter is the number of pooled dimensions.
#pragma once

#include "backend/check/checked_call.h"

namespace surefoot::backend {

template <int kRank>
struct MaxPool {
  // For a call that needs no gradient, and so no indices.
  static void values(Call& call, const Tensor& self, at::IntArrayRef kernel_size,
                     at::IntArrayRef stride, at::IntArrayRef padding, at::IntArrayRef dilation,
                     bool ceil_mode);
  static void with_indices(Call& call, const Tensor& self, at::IntArrayRef kernel_size,
                           at::IntArrayRef stride, at::IntArrayRef padding,
                           at::IntArrayRef dilation, bool ceil_mode);
  static void backward(CheckedCall& call, const Tensor& grad_output, const Tensor& self,
                       at::IntArrayRef kernel_size, at::IntArrayRef stride, at::IntArrayRef padding,
                       at::IntArrayRef dilation, bool ceil_mode, const Index& indices);

  static void adaptive(Call& call, const Tensor& self, at::IntArrayRef output_size);
  static void adaptive_backward(CheckedCall& call, const Tensor& grad_output, const Tensor& self,
                                const Index& indices);
};

}  // namespace surefoot::backend
