// The bodies of the indexing ops.
//
// Where stock has a meta function, a body validates with it. Where it has none, a body tests its
// own preconditions, and leaves a malformed call to stock, whose error is the one that users know.
#pragma once

#include <c10/util/FunctionRef.h>

#include "backend/check/checked_call.h"
#include "backend/core/compat.h"

namespace surefoot::backend {

using at::Scalar;
using c10::SymInt;
using OptionalTensor = std::optional<Tensor>;

// reads.cpp
void index(CheckedCall& call, const Tensor& self, const Indices& indices);
void index_select(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index);
void gather(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
            bool sparse_grad);
void take(CheckedCall& call, const Tensor& self, const Index& index);
void take_along_dim(CheckedCall& call, const Tensor& self, const Index& indices,
                    std::optional<int64_t> dim);

// puts.cpp
void index_put(CheckedCall& call, const Tensor& self, const Indices& indices, const Value& values,
               bool accumulate);
void index_put_impl(CheckedCall& call, const Tensor& self, const Indices& indices,
                    const Value& values, bool accumulate, bool unsafe);
void index_fill(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                const Scalar& value);
void index_fill_tensor(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                       const Value& value);
void put(CheckedCall& call, const Tensor& self, const Index& index, const Tensor& source,
         bool accumulate);
void one_hot(CheckedCall& call, Tensor& self, int64_t num_classes);

// scatters.cpp
void index_add(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
               const Tensor& source, const Scalar& alpha);
void index_copy(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                const Tensor& source);
void index_reduce(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                  const Tensor& source, SchemaString reduce, bool include_self);
void scatter(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
             const Tensor& src);
void scatter_value(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                   const Scalar& value);
void scatter_with_op(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                     const Tensor& src, SchemaString reduce);
void scatter_value_with_op(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                           const Scalar& value, SchemaString reduce);
void scatter_add(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                 const Tensor& src);
void scatter_reduce(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                    const Tensor& src, SchemaString reduce, bool include_self);

// masked.cpp
void masked_select(CheckedCall& call, const Tensor& self, const Index& mask);
void masked_scatter(CheckedCall& call, const Tensor& self, const Index& mask, const Tensor& source);
void masked_fill(CheckedCall& call, const Tensor& self, const Index& mask, const Scalar& value);
void masked_fill_tensor(CheckedCall& call, const Tensor& self, const Index& mask,
                        const Value& value);

// embedding.cpp
void embedding(CheckedCall& call, const Tensor& weight, const Index& indices,
               const SymInt& padding_idx, bool scale_grad_by_freq, bool sparse);
void embedding_dense_backward(CheckedCall& call, const Tensor& grad_output, const Index& indices,
                              const SymInt& num_weights, const SymInt& padding_idx,
                              bool scale_grad_by_freq);
void embedding_renorm(CheckedCall& call, const Tensor& self, const Index& indices, double max_norm,
                      double norm_type);

// bag.cpp
void embedding_bag(CheckedCall& call, const Tensor& weight, const Index& indices,
                   const Index& offsets, bool scale_grad_by_freq, int64_t mode, bool sparse,
                   const OptionalTensor& per_sample_weights, bool include_last_offset,
                   int64_t padding_idx);
void embedding_bag_backward(CheckedCall& call, const Tensor& grad, const Index& indices,
                            const Index& offsets, const Tensor& offset2bag, const Tensor& bag_size,
                            const Tensor& maximum_indices, const SymInt& num_weights,
                            bool scale_grad_by_freq, int64_t mode, bool sparse,
                            const OptionalTensor& per_sample_weights, int64_t padding_idx);
void embedding_bag_dense_backward(CheckedCall& call, const Tensor& grad, const Index& indices,
                                  const Tensor& offset2bag, const Tensor& bag_size,
                                  const Tensor& maximum_indices, const SymInt& num_weights,
                                  bool scale_grad_by_freq, int64_t mode,
                                  const OptionalTensor& per_sample_weights, int64_t padding_idx);
void embedding_bag_weights_backward(CheckedCall& call, const Tensor& grad, const Tensor& weight,
                                    const Index& indices, const Index& offsets,
                                    const Tensor& offset2bag, int64_t mode, int64_t padding_idx);

// loss.cpp

void nll_loss(CheckedCall& call, const Tensor& self, const Index& target,
              const OptionalTensor& weight, int64_t reduction, const SymInt& ignore_index);
void nll_loss2d(CheckedCall& call, const Tensor& self, const Index& target,
                const OptionalTensor& weight, int64_t reduction, const SymInt& ignore_index);
void nll_loss_backward(CheckedCall& call, const Tensor& grad_output, const Tensor& self,
                       const Index& target, const OptionalTensor& weight, int64_t reduction,
                       const SymInt& ignore_index, const Tensor& total_weight);
void nll_loss2d_backward(CheckedCall& call, const Tensor& grad_output, const Tensor& self,
                         const Index& target, const OptionalTensor& weight, int64_t reduction,
                         const SymInt& ignore_index, const Tensor& total_weight);

}  // namespace surefoot::backend
