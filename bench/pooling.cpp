#include <ATen/ops/adaptive_avg_pool2d.h>
#include <ATen/ops/avg_pool1d.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/avg_pool2d_backward.h>
#include <ATen/ops/avg_pool3d.h>

#include "bench/workload.h"

namespace surefoot::bench {
namespace {

using at::kBFloat16;
constexpr auto kChannelsLast = at::MemoryFormat::ChannelsLast;

Problem pooled(const Tensor& x, Tensor (*pool)(const Tensor&)) {
  return {{x}, bytes(x) + bytes(pool(x)), [pool](const Inputs& in) { return pool(in[0]); }};
}

Problem pooled_backward(const Tensor& x, int64_t kernel, int64_t stride, int64_t padding) {
  const Tensor pooled = at::avg_pool2d(x, kernel, stride, padding);
  const Inputs inputs{data(pooled.sizes(), x.scalar_type(), x.suggest_memory_format()), x};
  return {inputs, bytes(inputs), [=](const Inputs& in) {
            return at::avg_pool2d_backward(in[0], in[1], kernel, stride, padding,
                                           /*ceil_mode=*/false, /*count_include_pad=*/true, {});
          }};
}

Problem pool_2x2(int64_t s) {
  return pooled(data({4 * s, 128, 56, 56}), [](const Tensor& x) { return at::avg_pool2d(x, 2); });
}

Problem pool_3x3_same(int64_t s) {
  return pooled(data({2 * s, 256, 35, 35}, kBFloat16),
                [](const Tensor& x) { return at::avg_pool2d(x, 3, 1, 1); });
}

Problem pool_channels_last(int64_t s) {
  return pooled(data({4 * s, 128, 56, 56}, kBFloat16, kChannelsLast),
                [](const Tensor& x) { return at::avg_pool2d(x, 3, 2, 1); });
}

Problem pool_backward(int64_t s) { return pooled_backward(data({2 * s, 128, 56, 56}), 2, 2, 0); }

Problem pool_backward_channels_last(int64_t s) {
  return pooled_backward(data({2 * s, 128, 56, 56}, kBFloat16, kChannelsLast), 3, 2, 1);
}

Problem pool_1d(int64_t s) {
  return pooled(data({4 * s, 256, 1500}, kBFloat16),
                [](const Tensor& x) { return at::avg_pool1d(x, 2); });
}

Problem pool_3d(int64_t s) {
  return pooled(data({2 * s, 32, 16, 40, 40}),
                [](const Tensor& x) { return at::avg_pool3d(x, 2); });
}

Problem pool_adaptive(int64_t s) {
  return pooled(data({2 * s, 256, 60, 60}),
                [](const Tensor& x) { return at::adaptive_avg_pool2d(x, {6, 6}); });
}

Problem pool_global(int64_t s) {
  return pooled(data({16 * s, 2048, 7, 7}, kBFloat16),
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
