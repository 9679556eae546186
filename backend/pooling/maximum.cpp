// As with the averages, whatever stock would refuse is declined, and stock words the error.

#include "backend/pooling/maximum.h"

#include <ATen/MemoryOverlap.h>
#include <c10/util/accumulate.h>
#include <c10/util/strides.h>
#include <torch/csrc/autograd/function.h>

#include "backend/check/checked_copy.h"
#include "backend/check/gates.h"
#include "backend/core/copy.h"
#include "backend/lowering/planes.h"
#include "kernels/pooling/launch.h"

namespace surefoot::backend {
namespace {

using kernels::pooling::MaxAxis;

struct MaxWindows {
  int rank;
  bool is_adaptive;
  c10::DimVector sizes;  // of the output
  kernels::pooling::MaxAxes axes;
};

std::optional<MaxWindows> sliding_windows(const Call& call, const Tensor& self, int rank,
                                          std::array<at::IntArrayRef, 4> lists, bool ceil_mode) {
  if (lists[1].empty()) lists[1] = lists[0];
  const auto fits = [&](at::IntArrayRef list) {
    return (list.size() == 1 || std::ssize(list) == rank) && std::ranges::max(list) <= INT32_MAX;
  };
  if (!has_planes(call, self, rank) || !std::ranges::all_of(lists, fits)) return std::nullopt;
  MaxWindows windows{rank, false, c10::DimVector(self.sizes())};
  for (int i = 0; i < rank; ++i) {
    const auto pick = [&](int list) { return lists[list][lists[list].size() == 1 ? 0 : i]; };
    const int64_t kernel = pick(0), stride = pick(1), padding = pick(2), dilation = pick(3);
    if (std::min({kernel, stride, dilation}) < 1 || padding < 0 || padding > kernel / 2) {
      return std::nullopt;
    }
    int64_t& size = windows.sizes[self.dim() - rank + i];
    const int64_t input = size;
    const int64_t room =
        input + 2 * padding - (kernel - 1) * dilation - 1 + (ceil_mode ? stride - 1 : 0);
    if (room < 0) return std::nullopt;
    size = room / stride + 1;
    if (ceil_mode && (size - 1) * stride >= input + padding) --size;  // it would start outside
    windows.axes[3 - rank + i] = MaxAxis({input, size, kernel, stride, padding}, dilation);
  }
  return windows;
}

std::optional<MaxWindows> adaptive_windows(const Call& call, const Tensor& self, int rank,
                                           at::IntArrayRef pooled) {
  if (!has_planes(call, self, rank) || std::ssize(pooled) != rank || std::ranges::min(pooled) < 1) {
    return std::nullopt;
  }
  MaxWindows windows{rank, true, c10::DimVector(self.sizes())};
  for (int i = 0; i < rank; ++i) {
    int64_t& size = windows.sizes[self.dim() - rank + i];
    windows.axes[3 - rank + i] =
        MaxAxis({size, pooled[i], kernels::pooling::PoolAxis::kAdaptive}, 1);
    size = pooled[i];
  }
  return windows;
}

// Of stock's results. Its adaptive pool drops channels-last in three dimensions, where its sliding
// pool keeps it even without a batch.
bool is_channels_last(const Tensor& self, const MaxWindows& windows) {
  if (windows.rank == 2) return self.suggest_memory_format() == at::MemoryFormat::ChannelsLast;
  if (windows.is_adaptive) return false;
  return self.dim() == 5 ? self.suggest_memory_format() == at::MemoryFormat::ChannelsLast3d
                         : !self.is_contiguous() && self.permute({1, 2, 3, 0}).is_contiguous();
}

// `channels_last` is the rank of that format, or 0.
const Tensor& set_result(Call& call, int position, at::IntArrayRef sizes, at::ScalarType dtype,
                         int channels_last) {
  std::vector<int64_t> strides;
  if (channels_last == 2) strides = c10::get_channels_last_strides_2d(sizes);
  if (channels_last == 3) strides = c10::get_channels_last_strides_3d(sizes);
  const Tensor& result = call.outputs.set(position, sizes, strides, dtype);
  if (call.outputs.form() == Form::kOut) at::assert_no_internal_overlap(result);
  mutable_bytes_of(result);  // ends any sharing
  return result;
}

void take_maxima(Call& call, const Tensor& self, const std::optional<MaxWindows>& windows,
                 bool has_indices) {
  if (!windows) return call.decline();
  // Stock computes the values alone with the op that has indices.
  if (call.prefers_stock()) return has_indices ? call.leave_to_stock() : call.decline();
  const int channels_last = is_channels_last(self, *windows) ? windows->rank : 0;
  const Tensor& target = set_result(call, 0, windows->sizes, self.scalar_type(), channels_last);
  if (has_indices) set_result(call, 1, windows->sizes, at::kLong, channels_last);
  if (target.numel() == 0) return;
  const Tensor source = unshared(call, self);
  call.device.launch(plan_max_pool(plane_operands(windows->rank, source, target, call.outputs[1]),
                                   windows->axes, call.device.limits(), call.device.tuning()));
}

// Autograd guards what a pool's own node has saved, so checking that would only cost a wait.
bool are_from_forward_pass() {
  const auto node = torch::autograd::get_current_node();
  if (node == nullptr) return false;
  const std::string name = node->name();
  return (name.starts_with("MaxPool") || name.starts_with("AdaptiveMaxPool")) &&
         name.ends_with("Backward0");
}

void spread_maxima(CheckedCall& call, const Tensor& grad_output, const Tensor& self,
                   const Index& indices, const std::optional<MaxWindows>& windows) {
  if (!windows || grad_output.scalar_type() != self.scalar_type() ||
      indices.scalar_type() != at::kLong) {
    return call.decline();
  }
  // Stock's kernels would read past them.
  TORCH_CHECK(grad_output.sizes() == windows->sizes && indices.sizes() == windows->sizes,
              call.name(), ": an input of shape ", self.sizes(),
              " needs grad_output and indices of shape ", at::IntArrayRef(windows->sizes),
              ", but they have the shapes ", grad_output.sizes(), " and ", indices.sizes());
  const bool is_trusted = are_from_forward_pass();
  const int64_t leading = self.dim() - windows->rank;
  c10::DimVector flattened(self.sizes().slice(0, leading));
  flattened.push_back(c10::multiply_integers(self.sizes().slice(leading)));
  call.subject = {self.scalar_type(), flattened};
  Bounds bounds{leading, flattened.back()};
  if (!windows->is_adaptive) bounds.ignored = -1;  // as the CPU's kernels do
  const bool has_gate = call.outputs.form() == Form::kOut && !call.prefers_stock();
  if (!is_trusted && !has_gate) check(call, indices, bounds);  // which may replace them
  if (call.prefers_stock()) return call.leave_to_stock();

  const bool keeps_format = self.dim() == windows->rank + 2;
  const Tensor& target =
      set_result(call, 0, self.sizes(), self.scalar_type(),
                 keeps_format && is_channels_last(self, *windows) ? windows->rank : 0);
  if (target.numel() == 0) return;
  KernelCheck gate;
  if (!is_trusted && has_gate) {
    IndexCheck index_check(call.subject);
    index_check.add(indices, bounds);
    gate = arrange_check(call, index_check).writers;
  }
  const Tensor source = unshared(call, grad_output);
  const Tensor positions = unshared(call, indices);
  const kernels::PlaneOperands operands = plane_operands(windows->rank, source, target, positions);
  const kernels::DeviceLimits& limits = call.device.limits();
  const kernels::Tuning& tuning = call.device.tuning();
  call.device.launch(plan_max_gradient(operands, windows->axes, limits, tuning), gate);
  if (!is_trusted) call.device.launch(plan_strays(operands, windows->axes, limits, tuning), gate);
}

}  // namespace

template <int kRank>
void MaxPool<kRank>::values(Call& call, const Tensor& self, at::IntArrayRef kernel_size,
                            at::IntArrayRef stride, at::IntArrayRef padding,
                            at::IntArrayRef dilation, bool ceil_mode) {
  take_maxima(
      call, self,
      sliding_windows(call, self, kRank, {kernel_size, stride, padding, dilation}, ceil_mode),
      /*has_indices=*/false);
}

template <int kRank>
void MaxPool<kRank>::with_indices(Call& call, const Tensor& self, at::IntArrayRef kernel_size,
                                  at::IntArrayRef stride, at::IntArrayRef padding,
                                  at::IntArrayRef dilation, bool ceil_mode) {
  take_maxima(
      call, self,
      sliding_windows(call, self, kRank, {kernel_size, stride, padding, dilation}, ceil_mode),
      /*has_indices=*/true);
}

template <int kRank>
void MaxPool<kRank>::backward(CheckedCall& call, const Tensor& grad_output, const Tensor& self,
                              at::IntArrayRef kernel_size, at::IntArrayRef stride,
                              at::IntArrayRef padding, at::IntArrayRef dilation, bool ceil_mode,
                              const Index& indices) {
  auto windows =
      sliding_windows(call, self, kRank, {kernel_size, stride, padding, dilation}, ceil_mode);
  // Stock checks all of their sizes but the batch's.
  for (const Tensor& given : {grad_output, Tensor(indices)}) {
    const int64_t first = self.dim() - kRank - 1;
    if (windows && (given.dim() != self.dim() ||
                    given.sizes().slice(first) != at::IntArrayRef(windows->sizes).slice(first))) {
      windows.reset();
    }
  }
  spread_maxima(call, grad_output, self, indices, windows);
}

template <int kRank>
void MaxPool<kRank>::adaptive(Call& call, const Tensor& self, at::IntArrayRef output_size) {
  take_maxima(call, self, adaptive_windows(call, self, kRank, output_size), /*has_indices=*/true);
}

template <int kRank>
void MaxPool<kRank>::adaptive_backward(CheckedCall& call, const Tensor& grad_output,
                                       const Tensor& self, const Index& indices) {
  if (!has_planes(call, grad_output, kRank)) return call.decline();
  const at::IntArrayRef pooled = grad_output.sizes().slice(grad_output.dim() - kRank);
  spread_maxima(call, grad_output, self, indices, adaptive_windows(call, self, kRank, pooled));
}

template struct MaxPool<2>;
template struct MaxPool<3>;

}  // namespace surefoot::backend
