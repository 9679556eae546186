#include <ATen/ops/adaptive_avg_pool2d.h>
#include <ATen/ops/avg_pool1d.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/avg_pool2d_backward.h>
#include <ATen/ops/avg_pool3d.h>

#include "bench/workload.h"

namespace surefoot::bench {
namespace {

using at::kBFloat16;
using at::kFloat;
constexpr auto kChannelsLast = at::MemoryFormat::ChannelsLast;

Tensor images(Shape& s, int64_t batch, int64_t channels, int64_t side, at::ScalarType dtype,
              at::MemoryFormat format = at::MemoryFormat::Contiguous) {
  return data_of(s, {s.count(batch), s.width(channels), s.side(side), s.side(side)}, dtype, format);
}

Problem pooled(const Tensor& x, const std::function<Tensor(const Tensor&)>& pool) {
  return {{x}, bytes(x) + pool(x.to(kFloat)).numel() * x.element_size(), [pool](const Inputs& in) {
            return pool(in[0]);
          }};
}

Problem pooled_2d(Shape& s, const Tensor& input, Window named) {
  return pooled(input, [w = s.window(named)](const Tensor& x) {
    return at::avg_pool2d(x, w.kernel, w.stride, w.padding);
  });
}

Problem pooled_backward(Shape& s, const Tensor& x, Window named) {
  const Window w = s.window(named);
  const Tensor pooled = at::avg_pool2d(x, w.kernel, w.stride, w.padding);
  const Inputs inputs{data(pooled.sizes(), x.scalar_type(), x.suggest_memory_format()), x};
  return {inputs, bytes(inputs), [w](const Inputs& in) {
            return at::avg_pool2d_backward(in[0], in[1], w.kernel, w.stride, w.padding,
                                           /*ceil_mode=*/false, /*count_include_pad=*/true, {});
          }};
}

Problem pool_2x2(Shape& s) { return pooled_2d(s, images(s, 4, 128, 56, kFloat), {2, 2}); }

Problem pool_3x3_same(Shape& s) {
  return pooled_2d(s, images(s, 2, 256, 35, kBFloat16), {3, 1, 1});
}

Problem pool_channels_last(Shape& s) {
  return pooled_2d(s, images(s, 4, 128, 56, kBFloat16, kChannelsLast), {3, 2, 1});
}

Problem pool_backward(Shape& s) {
  return pooled_backward(s, images(s, 2, 128, 56, kFloat), {2, 2});
}

Problem pool_backward_channels_last(Shape& s) {
  return pooled_backward(s, images(s, 2, 128, 56, kBFloat16, kChannelsLast), {3, 2, 1});
}

Problem pool_1d(Shape& s) {
  const Tensor signals = data_of(s, {s.count(4), s.width(256), s.side(1500)}, kBFloat16);
  return pooled(signals, [w = s.window({2, 2})](const Tensor& x) {
    return at::avg_pool1d(x, w.kernel, w.stride, w.padding);
  });
}

Problem pool_3d(Shape& s) {
  const Tensor volumes =
      data_of(s, {s.count(2), s.width(32), s.side(16), s.side(40), s.side(40)}, kFloat);
  return pooled(volumes, [w = s.window({2, 2})](const Tensor& x) {
    return at::avg_pool3d(x, w.kernel, w.stride, w.padding);
  });
}

Problem pool_adaptive(Shape& s) {
  return pooled(images(s, 2, 256, 60, kFloat),
                [](const Tensor& x) { return at::adaptive_avg_pool2d(x, {6, 6}); });
}

Problem pool_global(Shape& s) {
  return pooled(images(s, 16, 2048, 7, kBFloat16),
                [](const Tensor& x) { return at::adaptive_avg_pool2d(x, {1, 1}); });
}

}  // namespace

std::vector<Workload> pooling_workloads() {
  return {
      {"pool_2x2", pool_2x2},
      {"pool_3x3_same", pool_3x3_same},
      {"pool_channels_last", pool_channels_last},
      {"pool_backward", pool_backward},
      {"pool_backward_channels_last", pool_backward_channels_last},
      {"pool_1d", pool_1d},
      {"pool_3d", pool_3d},
      {"pool_adaptive", pool_adaptive},
      {"pool_global", pool_global},
  };
}

}  // namespace surefoot::bench
