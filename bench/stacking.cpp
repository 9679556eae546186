#include <ATen/ops/cat.h>
#include <ATen/ops/pad_sequence.h>
#include <ATen/ops/stack.h>

#include <algorithm>

#include "bench/workload.h"

namespace surefoot::bench {
namespace {

using at::kBFloat16;

// An input for each of `sizes`, which takes the place of the -1 in `shape`.
Inputs parts(std::vector<int64_t> shape, at::IntArrayRef sizes, at::ScalarType dtype = at::kFloat,
             at::MemoryFormat format = at::MemoryFormat::Contiguous) {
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

Problem stacked(int count, at::IntArrayRef shape, int64_t dim) {
  Inputs inputs(count);
  for (Tensor& input : inputs) input = data(shape);
  return {inputs, 2 * bytes(inputs), [dim](const Inputs& in) { return at::stack(in, dim); }};
}

Problem cat_aligned(int64_t s) { return concatenated(parts({8 * s, -1, 32, 32}, {64, 64}), 1); }

Problem cat_channels_last(int64_t s) {
  return concatenated(
      parts({8 * s, -1, 28, 28}, {256, 32, 32}, kBFloat16, at::MemoryFormat::ChannelsLast), 1);
}

Problem cat_odd_lengths(int64_t s) {
  return concatenated(parts({4096 * s, -1}, {255, 3, 129}, kBFloat16), 1);
}

Problem cat_strided_heads(int64_t s) {
  const Inputs inputs{data({256 * s, 32, 256}, kBFloat16), data({256 * s, 1, 64}, kBFloat16)};
  return {inputs, bytes(inputs[0]) + 33 * bytes(inputs[1]), [](const Inputs& in) {
            return at::cat({in[0].narrow(-1, 0, 128), in[1].expand({-1, 32, -1})}, -1);
          }};
}

Problem cat_cache_step(int64_t s) {
  return concatenated(parts({4 * s, 16, -1, 64}, {511, 1}, kBFloat16), 2);
}

Problem cat_mixed_dtypes(int64_t s) {
  Problem problem = concatenated({data({4096 * s, 256}, kBFloat16), data({4096 * s, 64})}, 1);
  problem.floor_bytes += bytes(problem.inputs[0]);  // it is written twice as wide
  return problem;
}

Problem stack_last_dim(int64_t s) { return stacked(4, {262144 * s}, -1); }

Problem stack_many(int64_t s) { return stacked(512, {3, 31 * s, 31}, 0); }

Problem pad_sequences(int64_t s) {
  const Tensor lengths = uniform(64, 350).add(50).mul(s);
  const Inputs inputs = parts({-1, 80}, {lengths.const_data_ptr<int64_t>(), 64});
  return {inputs, bytes(inputs) + 64 * lengths.max().item<int64_t>() * 80 * 4,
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
