// The checks in front of stock kernels that assert, or trust an argument.
#pragma once

#include "backend/check/stock_call.h"

namespace surefoot::backend::rules {

// samplers.cpp
void bernoulli(StockCall& call);
void binomial(StockCall& call);
void poisson(StockCall& call);
void multinomial(StockCall& call);

// labels.cpp
void max_unpool(StockCall& call);
void multi_margin_loss(StockCall& call);
void multilabel_margin_loss(StockCall& call);
void ctc_loss(StockCall& call);
void boxes(StockCall& call);
void lu_unpack(StockCall& call);

// ragged.cpp
void repeat_interleave(StockCall& call);
void segment_reduce(StockCall& call);
void jagged_to_padded(StockCall& call);
void padded_to_jagged(StockCall& call);
void grouped_mm(StockCall& call);
void quantized_bag(StockCall& call);

// statistics.cpp
void histc(StockCall& call);
void mode(StockCall& call);

// sparse.cpp
void sparse_coo(StockCall& call);
void sparse_compressed(StockCall& call);

// values.cpp, which also has two bodies with kernels of ours, since those cost no more than a check
void binary_cross_entropy_backward(StockCall& call);
void binary_cross_entropy(CheckedCall& call, Tensor& self, Tensor& target,
                          const std::optional<Tensor>& weight, int64_t reduction);
void assert_async(CheckedCall& call, const Tensor& self);
void assert_async_with_message(CheckedCall& call, const Tensor& self, SchemaString assert_msg);

}  // namespace surefoot::backend::rules
