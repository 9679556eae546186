// Average pools over dense tensors, and their gradients.
#pragma once

#include "backend/core/call.h"

namespace surefoot::backend {

void avg_pool2d(Call& call, const Tensor& self, at::IntArrayRef kernel_size, at::IntArrayRef stride,
                at::IntArrayRef padding, bool ceil_mode, bool count_include_pad,
                std::optional<int64_t> divisor_override);
void avg_pool3d(Call& call, const Tensor& self, at::IntArrayRef kernel_size, at::IntArrayRef stride,
                at::IntArrayRef padding, bool ceil_mode, bool count_include_pad,
                std::optional<int64_t> divisor_override);
void avg_pool2d_backward(Call& call, const Tensor& grad_output, const Tensor& self,
                         at::IntArrayRef kernel_size, at::IntArrayRef stride,
                         at::IntArrayRef padding, bool ceil_mode, bool count_include_pad,
                         std::optional<int64_t> divisor_override);
void avg_pool3d_backward(Call& call, const Tensor& grad_output, const Tensor& self,
                         at::IntArrayRef kernel_size, at::IntArrayRef stride,
                         at::IntArrayRef padding, bool ceil_mode, bool count_include_pad,
                         std::optional<int64_t> divisor_override);

void adaptive_avg_pool2d(Call& call, const Tensor& self, c10::SymIntArrayRef output_size);
void adaptive_avg_pool3d(Call& call, const Tensor& self, c10::SymIntArrayRef output_size);
void adaptive_avg_pool2d_backward(Call& call, const Tensor& grad_output, const Tensor& self);
void adaptive_avg_pool3d_backward(Call& call, const Tensor& grad_output, const Tensor& self);

// Serves the means that are global average pools, and declines the rest.
void mean(Call& call, const Tensor& self, at::OptionalIntArrayRef dim, bool keepdim,
          std::optional<at::ScalarType> dtype);

}  // namespace surefoot::backend
