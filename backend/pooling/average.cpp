// Whatever stock would refuse, or has nothing to compute for, is declined: stock then words the
// error itself. The CPU has nothing to gain, so its calls are declined too.

#include "backend/pooling/average.h"

#include <ATen/MemoryOverlap.h>
#include <ATen/ops/avg_pool2d_backward_meta.h>
#include <ATen/ops/avg_pool2d_meta.h>
#include <ATen/ops/avg_pool3d_backward_meta.h>
#include <ATen/ops/avg_pool3d_meta.h>
#include <ATen/ops/mean_meta.h>
#include <c10/util/strides.h>

#include <algorithm>

#include "backend/core/copy.h"
#include "backend/lowering/planes.h"
#include "kernels/pooling/launch.h"

namespace surefoot::backend {
namespace {

using kernels::pooling::PoolAxis;
using kernels::pooling::PoolDirection;

// The arguments that describe a pool's windows. Without a kernel size, it is adaptive.
struct Windows {
  int rank;
  at::IntArrayRef kernel_size;
  at::IntArrayRef stride;
  at::IntArrayRef padding;
  bool count_include_pad = true;
  std::optional<int64_t> divisor_override;

  PoolAxis axis(int index, int64_t input, int64_t output) const {
    if (kernel_size.empty()) return {input, output, PoolAxis::kAdaptive};
    const auto pick = [&](at::IntArrayRef values) {
      return values[values.size() == 1 ? 0 : index];
    };
    return {input, output, pick(kernel_size), pick(stride.empty() ? kernel_size : stride),
            pick(padding)};
  }
};

// A tensor's strides as [batch, channels, depth, height, width].
std::array<int64_t, 5> five_strides(at::IntArrayRef strides, int rank) {
  std::array<int64_t, 5> result{};
  const int64_t leading = std::ssize(strides) - rank;
  std::copy_n(strides.begin(), leading, result.begin() + 2 - leading);
  std::copy_n(strides.begin() + leading, rank, result.end() - rank);
  return result;
}

// Pools `input` into the call's output, or spreads it there. Global pooling gives the geometry of
// the output, which may lack the pooled dimensions.
void run_pool(Call& call, PoolDirection direction, const Windows& windows, const Tensor& input,
              at::IntArrayRef target_sizes, at::IntArrayRef target_strides) {
  if (call.prefers_stock()) return call.leave_to_stock();
  const Tensor& target = call.outputs[0];
  if (target.numel() == 0) return;
  if (call.outputs.form() == Form::kOut) at::assert_no_internal_overlap(target);
  const Tensor source = unshared(call, input);

  const int rank = windows.rank;
  const int64_t leading = source.dim() - rank;
  kernels::pooling::AveragePool pool;
  pool.direction = direction;
  pool.dtype = dtype_of(source.scalar_type()).value_or(kernels::Dtype{});
  pool.batch = leading == 2 ? source.size(0) : 1;
  pool.channels = source.size(leading - 1);
  for (int i = 0; i < rank; ++i) {
    const int64_t from = source.size(leading + i);
    const int64_t to = target_sizes[leading + i];
    pool.axes[3 - rank + i] = direction == PoolDirection::kForward ? windows.axis(i, from, to)
                                                                   : windows.axis(i, to, from);
  }
  pool.count_include_pad = windows.count_include_pad;
  pool.divisor_override = windows.divisor_override;
  pool.source = bytes_of(source);
  pool.source_storage = storage_of(source);
  pool.target = mutable_bytes_of(target);
  pool.source_strides = five_strides(source.strides(), rank);
  pool.target_strides = five_strides(target_strides, rank);

  kernels::pooling::PoolPlan plan = plan_pool(pool, call.device.limits(), call.device.tuning());
  auto* teams = std::get_if<kernels::pooling::TeamPlan>(&plan);
  if (teams && teams->parts > 1) teams->partials = call.device.scratch(teams->partials_bytes);
  std::visit([&](const auto& chosen) { call.device.launch(chosen); }, plan);
}

void run_pool(Call& call, PoolDirection direction, const Windows& windows, const Tensor& source) {
  run_pool(call, direction, windows, source, call.outputs[0].sizes(), call.outputs[0].strides());
}

// Stock's meta functions leave the batch size and the dtype unchecked, and its kernels then read
// past a gradient that is too small.
void check_gradient(const Call& call, const Tensor& grad_output, const Tensor& self, int rank) {
  const int64_t leading = self.dim() - rank;
  TORCH_CHECK(grad_output.dim() == self.dim() &&
                  grad_output.sizes().slice(0, leading) == self.sizes().slice(0, leading),
              call.name(), ": grad_output has shape ", grad_output.sizes(),
              ", whose batch and channels do not match the input's shape ", self.sizes());
  TORCH_CHECK(grad_output.scalar_type() == self.scalar_type(), call.name(), ": expected dtype ",
              self.scalar_type(), " for grad_output but got ", grad_output.scalar_type());
}

template <class Meta>
void sliding(Call& call, const Tensor& self, const Windows& windows, bool ceil_mode) {
  if (!has_planes(call, self, windows.rank)) return call.decline();
  call.outputs.set_by<Meta>(self, windows.kernel_size, windows.stride, windows.padding, ceil_mode,
                            windows.count_include_pad, windows.divisor_override);
  run_pool(call, PoolDirection::kForward, windows, self);
}

template <class Meta>
void sliding_backward(Call& call, const Tensor& grad_output, const Tensor& self,
                      const Windows& windows, bool ceil_mode) {
  if (!has_planes(call, self, windows.rank)) return call.decline();
  call.outputs.set_by<Meta>(grad_output, self, windows.kernel_size, windows.stride, windows.padding,
                            ceil_mode, windows.count_include_pad, windows.divisor_override);
  check_gradient(call, grad_output, self, windows.rank);
  run_pool(call, PoolDirection::kBackward, windows, grad_output);
}

// Stock's adaptive pools keep channels-last in two dimensions, and not in three.
bool keeps_channels_last(const Tensor& self, int rank) {
  return rank == 2 && self.suggest_memory_format() == at::MemoryFormat::ChannelsLast;
}

void set_adaptive_output(Call& call, const Tensor& self, at::IntArrayRef sizes,
                         bool channels_last) {
  if (channels_last) {
    call.outputs.set(0, sizes, c10::get_channels_last_strides_2d(sizes), self.scalar_type());
  } else {
    call.outputs.set(0, sizes, {}, self.scalar_type());
  }
}

void adaptive(Call& call, const Tensor& self, c10::SymIntArrayRef output_size, int rank) {
  const at::IntArrayRef pooled = C10_AS_INTARRAYREF_SLOW(output_size);
  if (!has_planes(call, self, rank) || std::ssize(pooled) != rank ||
      *std::min_element(pooled.begin(), pooled.end()) <= 0) {
    return call.decline();
  }
  c10::DimVector sizes(self.sizes().slice(0, self.dim() - rank));
  sizes.append(pooled.begin(), pooled.end());
  set_adaptive_output(call, self, sizes, keeps_channels_last(self, rank));
  run_pool(call, PoolDirection::kForward, {rank}, self);
}

void adaptive_backward(Call& call, const Tensor& grad_output, const Tensor& self, int rank) {
  if (!has_planes(call, self, rank) || !has_planes(call, grad_output, rank) ||
      grad_output.dim() != self.dim()) {
    return call.decline();
  }
  check_gradient(call, grad_output, self, rank);
  // Where the two formats coincide, stock's gradient has the strides of the contiguous one.
  set_adaptive_output(
      call, self, self.sizes(),
      keeps_channels_last(self, rank) && self.size(1) > 1 && self.size(2) * self.size(3) > 1);
  run_pool(call, PoolDirection::kBackward, {rank}, grad_output);
}

// Whether `dims` names each of the last dims.size() dimensions of `self`.
bool are_trailing(at::IntArrayRef dims, const Tensor& self) {
  unsigned seen = 0;
  for (const int64_t dim : dims) {
    const int64_t from_end = dim < 0 ? -1 - dim : self.dim() - 1 - dim;
    if (from_end < 0 || from_end >= std::ssize(dims)) return false;
    seen |= 1U << from_end;
  }
  return seen + 1 == 1U << dims.size();
}

}  // namespace

void avg_pool2d(Call& call, const Tensor& self, at::IntArrayRef kernel_size, at::IntArrayRef stride,
                at::IntArrayRef padding, bool ceil_mode, bool count_include_pad,
                std::optional<int64_t> divisor_override) {
  sliding<at::meta::structured_avg_pool2d>(
      call, self, {2, kernel_size, stride, padding, count_include_pad, divisor_override},
      ceil_mode);
}

void avg_pool3d(Call& call, const Tensor& self, at::IntArrayRef kernel_size, at::IntArrayRef stride,
                at::IntArrayRef padding, bool ceil_mode, bool count_include_pad,
                std::optional<int64_t> divisor_override) {
  sliding<at::meta::structured_avg_pool3d>(
      call, self, {3, kernel_size, stride, padding, count_include_pad, divisor_override},
      ceil_mode);
}

void avg_pool2d_backward(Call& call, const Tensor& grad_output, const Tensor& self,
                         at::IntArrayRef kernel_size, at::IntArrayRef stride,
                         at::IntArrayRef padding, bool ceil_mode, bool count_include_pad,
                         std::optional<int64_t> divisor_override) {
  sliding_backward<at::meta::structured_avg_pool2d_backward>(
      call, grad_output, self,
      {2, kernel_size, stride, padding, count_include_pad, divisor_override}, ceil_mode);
}

void avg_pool3d_backward(Call& call, const Tensor& grad_output, const Tensor& self,
                         at::IntArrayRef kernel_size, at::IntArrayRef stride,
                         at::IntArrayRef padding, bool ceil_mode, bool count_include_pad,
                         std::optional<int64_t> divisor_override) {
  sliding_backward<at::meta::structured_avg_pool3d_backward>(
      call, grad_output, self,
      {3, kernel_size, stride, padding, count_include_pad, divisor_override}, ceil_mode);
}

void adaptive_avg_pool2d(Call& call, const Tensor& self, c10::SymIntArrayRef output_size) {
  adaptive(call, self, output_size, 2);
}

void adaptive_avg_pool3d(Call& call, const Tensor& self, c10::SymIntArrayRef output_size) {
  adaptive(call, self, output_size, 3);
}

void adaptive_avg_pool2d_backward(Call& call, const Tensor& grad_output, const Tensor& self) {
  adaptive_backward(call, grad_output, self, 2);
}

void adaptive_avg_pool3d_backward(Call& call, const Tensor& grad_output, const Tensor& self) {
  adaptive_backward(call, grad_output, self, 3);
}

void mean(Call& call, const Tensor& self, at::OptionalIntArrayRef dim, bool keepdim,
          std::optional<at::ScalarType> dtype) {
  const int rank = dim.has_value() ? static_cast<int>(dim->size()) : 0;
  const at::ScalarType result = dtype.value_or(
      call.outputs.form() == Form::kOut ? call.outputs[0].scalar_type() : self.scalar_type());
  if ((rank != 2 && rank != 3) || !has_planes(call, self, rank) || !are_trailing(*dim, self) ||
      result != self.scalar_type()) {
    return call.decline();
  }
  call.outputs.set_by<at::meta::structured_mean_dim>(self, dim, keepdim, dtype);
  c10::DimVector sizes(call.outputs[0].sizes());
  c10::DimVector strides(call.outputs[0].strides());
  sizes.resize(self.dim(), 1);
  strides.resize(self.dim(), 0);
  run_pool(call, PoolDirection::kForward, {rank}, self, sizes, strides);
}

}  // namespace surefoot::backend
