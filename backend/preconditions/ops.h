// Ops whose stock kernel asserts, or trusts an argument. Nearly all keep that kernel, behind a
// Sanitizer.
#pragma once

#include "backend/core/call.h"

#include "backend/core/compat.h"

namespace surefoot::backend::checked {

using OptionalGenerator = std::optional<at::Generator>;
using OptionalTensor = std::optional<Tensor>;

// samplers.cpp
void bernoulli(Call& call, const Tensor& self, const OptionalGenerator& generator);
void bernoulli_into(Call& call, const Portable& self, const OptionalGenerator& generator);
void bernoulli_with(Call& call, const Tensor& self, const Portable& p,
                    const OptionalGenerator& generator);
void poisson(Call& call, const Tensor& self, const OptionalGenerator& generator);
void multinomial(Call& call, const Tensor& self, const SampleCount& num_samples, bool replacement,
                 const OptionalGenerator& generator);

// values.cpp
void assert_async(Call& call, const Tensor& self);
void assert_async_with_message(Call& call, const Tensor& self, SchemaString assert_msg);
void binary_cross_entropy(Call& call, const Tensor& self, const Tensor& target,
                          const OptionalTensor& weight, int64_t reduction);

// labels.cpp
void max_unpool2d(Call& call, const Tensor& self, const Index& indices,
                  c10::SymIntArrayRef output_size);
void max_unpool3d(Call& call, const Tensor& self, const Index& indices,
                  c10::SymIntArrayRef output_size, at::IntArrayRef stride, at::IntArrayRef padding);
void multi_margin_loss(Call& call, const Tensor& self, const Index& target, const at::Scalar& p,
                       const at::Scalar& margin, const OptionalTensor& weight, int64_t reduction);
void multi_margin_loss_backward(Call& call, const Tensor& grad_output, const Tensor& self,
                                const Index& target, const at::Scalar& p, const at::Scalar& margin,
                                const OptionalTensor& weight, int64_t reduction);
void multilabel_margin_loss(Call& call, const Tensor& self, const Index& target, int64_t reduction);
void multilabel_margin_loss_backward(Call& call, const Tensor& grad_output, const Tensor& self,
                                     const Index& target, int64_t reduction,
                                     const Tensor& is_target);
void ctc_loss(Call& call, const Tensor& log_probs, const Tensor& targets,
              at::IntArrayRef input_lengths, at::IntArrayRef target_lengths, int64_t blank,
              bool zero_infinity);
void ctc_loss_backward(Call& call, const Tensor& grad, const Tensor& log_probs,
                       const Tensor& targets, at::IntArrayRef input_lengths,
                       at::IntArrayRef target_lengths, const Tensor& neg_log_likelihood,
                       const Tensor& log_alpha, int64_t blank, bool zero_infinity);

// ragged.cpp
void repeat_interleave(Call& call, const Tensor& repeats,
                       const std::optional<c10::SymInt>& output_size);
void segment_reduce(Call& call, const Tensor& data, SchemaString reduce,
                    const OptionalTensor& lengths, const OptionalTensor& indices,
                    const OptionalTensor& offsets, int64_t axis, bool unsafe,
                    const std::optional<at::Scalar>& initial);
void segment_reduce_backward(Call& call, const Tensor& grad, const Tensor& output,
                             const Tensor& data, SchemaString reduce, const OptionalTensor& lengths,
                             const OptionalTensor& offsets, int64_t axis,
                             const std::optional<at::Scalar>& initial);
void jagged_to_padded(Call& call, const Tensor& values, at::TensorList offsets,
                      c10::SymIntArrayRef max_lengths, double padding_value);
void padded_to_jagged(Call& call, const Tensor& dense, at::TensorList offsets,
                      const std::optional<c10::SymInt>& total_length);
void grouped_mm(Call& call, const Tensor& self, const Tensor& mat2, const OptionalTensor& offs,
                const OptionalTensor& bias, std::optional<at::ScalarType> out_dtype);

}  // namespace surefoot::backend::checked
