#include <ATen/ops/cat.h>
#include <ATen/ops/pad_sequence.h>
#include <ATen/ops/stack.h>

#include <algorithm>

#include "bench/workload.h"

namespace surefoot::bench {
namespace {

using at::kBFloat16;
using at::kFloat;

// An input for each of `sizes`, which takes the place of the -1 in `shape`.
Inputs parts(Shape& s, std::vector<int64_t> shape, at::IntArrayRef sizes, at::ScalarType named,
             at::MemoryFormat format = at::MemoryFormat::Contiguous) {
  const at::ScalarType dtype = s.dtype(named);
  const auto varying = std::ranges::find(shape, -1);
  Inputs inputs;
  for (const int64_t size : sizes) {
    *varying = size;
    inputs.push_back(data(shape, dtype, format));
  }
  return inputs;
}

Problem concatenated(const Inputs& inputs, int64_t dim) {
  return {inputs, 2 * bytes(inputs), [dim](const Inputs& in) { return at::cat(in, dim); }};
}

Problem stacked(Shape& s, int64_t count, at::IntArrayRef shape, int64_t dim) {
  const at::ScalarType dtype = s.dtype(kFloat);
  Inputs inputs(count);
  for (Tensor& input : inputs) input = data(shape, dtype);
  return {inputs, 2 * bytes(inputs), [dim](const Inputs& in) { return at::stack(in, dim); }};
}

Problem cat_aligned(Shape& s) {
  const int64_t side = s.side(32);
  return concatenated(parts(s, {s.count(8), -1, side, side}, {s.width(64), s.width(64)}, kFloat),
                      1);
}

Problem cat_channels_last(Shape& s) {
  return concatenated(parts(s, {s.count(8), -1, 28, 28}, {s.width(256), s.width(32), s.width(32)},
                            kBFloat16, at::MemoryFormat::ChannelsLast),
                      1);
}

Problem cat_odd_lengths(Shape& s) {
  return concatenated(
      parts(s, {s.count(4096), -1}, {s.width(255), s.width(3), s.width(129)}, kBFloat16), 1);
}

Problem cat_strided_heads(Shape& s) {
  const Tensor keys = data_of(s, {s.count(256), 32, 2 * s.width(128)}, kBFloat16);
  const Tensor rotary = data({s.count(256), 1, s.width(64)}, keys.scalar_type());
  return {{keys, rotary}, bytes(keys) + 33 * bytes(rotary), [](const Inputs& in) {
            return at::cat({in[0].narrow(-1, 0, in[0].size(-1) / 2), in[1].expand({-1, 32, -1})},
                           -1);
          }};
}

Problem cat_cache_step(Shape& s) {
  return concatenated(parts(s, {s.count(4), 16, -1, s.width(64)}, {511, 1}, kBFloat16), 2);
}

Problem cat_mixed_dtypes(Shape& s) {
  const Inputs inputs{data_of(s, {s.count(4096), s.width(256)}, kBFloat16),
                      data_of(s, {s.count(4096), s.width(64)}, kFloat)};
  Problem problem = concatenated(inputs, 1);
  problem.floor_bytes = bytes(inputs) + bytes(problem.call(inputs));
  return problem;
}

Problem stack_last_dim(Shape& s) { return stacked(s, 1 + s.width(3), {s.count(262144)}, -1); }

Problem stack_many(Shape& s) { return stacked(s, 512, {3, s.count(31), s.width(31)}, 0); }

Problem pad_sequences(Shape& s) {
  const Tensor lengths = uniform(64, 350).add(50).mul(s.count(2)).floor_divide(2);
  const Inputs inputs =
      parts(s, {-1, s.width(80)}, {lengths.const_data_ptr<int64_t>(), 64}, kFloat);
  return {inputs, bytes(inputs) + 64 * lengths.max().item<int64_t>() * bytes(inputs[0][0]),
          [](const Inputs& in) { return at::pad_sequence(in, /*batch_first=*/true); }};
}

}  // namespace

std::vector<Workload> stacking_workloads() {
  return {
      {"cat_aligned", cat_aligned},         {"cat_channels_last", cat_channels_last},
      {"cat_odd_lengths", cat_odd_lengths}, {"cat_strided_heads", cat_strided_heads},
      {"cat_cache_step", cat_cache_step},   {"cat_mixed_dtypes", cat_mixed_dtypes},
      {"stack_last_dim", stack_last_dim},   {"stack_many", stack_many},
      {"pad_sequences", pad_sequences},
  };
}

}  // namespace surefoot::bench
