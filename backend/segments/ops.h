// The segment ops, over the rows of a [points, channels] matrix, on CUDA and on the CPU.
//
// Each forward function also returns what its gradient needs. `starts` is int32[segments + 1], the
// running total of the segments' sizes. `mean` and `rstd` are [segments, channels], in float for
// half types. `winners` has that shape too: the first row that holds each maximum, or -1. It is
// int64 for float64, and otherwise int32.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>

namespace surefoot::backend {

using at::Tensor;

// The result and `starts`.
std::tuple<Tensor, Tensor> segment_mean(const Tensor& x, const Tensor& segment_ids,
                                        int64_t num_segments);
Tensor segment_mean_backward(const Tensor& grad, const Tensor& segment_ids, const Tensor& starts);

Tensor segment_sum(const Tensor& x, const Tensor& segment_ids, int64_t num_segments);
Tensor segment_sum_backward(const Tensor& grad, const Tensor& segment_ids);

// The result and `winners`.
std::tuple<Tensor, Tensor> segment_max(const Tensor& x, const Tensor& segment_ids,
                                       int64_t num_segments);
Tensor segment_max_backward(const Tensor& grad, const Tensor& segment_ids, const Tensor& winners);

// The result and `starts`.
std::tuple<Tensor, Tensor> sparse_avg_pool(const Tensor& x, const Tensor& in_rows,
                                           const Tensor& out_rows, int64_t num_out);
Tensor sparse_avg_pool_backward(const Tensor& grad, const Tensor& in_rows, const Tensor& out_rows,
                                const Tensor& starts, int64_t num_in);

// The result, `mean` and `rstd`.
std::tuple<Tensor, Tensor, Tensor> segment_instance_norm(const Tensor& x, const Tensor& segment_ids,
                                                         int64_t num_segments,
                                                         const std::optional<Tensor>& weight,
                                                         const std::optional<Tensor>& bias,
                                                         double eps);

// The gradient of x, and [2, channels] holding those of the weight and the bias in `mean`'s type.
std::tuple<Tensor, Tensor> segment_instance_norm_backward(const Tensor& grad, const Tensor& x,
                                                          const Tensor& segment_ids,
                                                          const Tensor& mean, const Tensor& rstd,
                                                          const std::optional<Tensor>& weight);

}  // namespace surefoot::backend
