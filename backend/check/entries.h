// From a tensor's sizes and strides to the layout in which a checking kernel reads it.
#pragma once

#include <ATen/core/Tensor.h>

#include "kernels/faults/index_list.h"

namespace surefoot::backend {

// `tensor`, or a contiguous copy if its layout is too intricate for distinct_entries().
at::Tensor describable(const at::Tensor& tensor);

// In row-major order, and without the dimensions that are broadcast.
kernels::EntryLayout distinct_entries(const at::Tensor& tensor);

// `tensor`, or a contiguous copy if entries_in_order_of() might not describe it in some order.
at::Tensor describable_in_any_order(const at::Tensor& tensor);

// In the order in which the distinct entries of `model`, which has the same sizes, lie in memory.
kernels::EntryLayout entries_in_order_of(const at::Tensor& tensor, const at::Tensor& model);

// The dimensions that are not broadcast, from the largest stride to the smallest.
c10::DimVector memory_order(const at::Tensor& tensor);

}  // namespace surefoot::backend
