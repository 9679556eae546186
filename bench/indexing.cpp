#include <ATen/ops/arange.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/embedding_dense_backward.h>
#include <ATen/ops/rand.h>

#include "bench/workload.h"

namespace surefoot::bench {
namespace {

using at::kBFloat16;

// The floor of reading `ids` and moving the rows of `table` that they name.
int64_t rows_moved(const Tensor& table, const Tensor& ids) {
  return bytes(ids) + 2 * ids.numel() * bytes(table[0]);
}

Tensor subscript(const Inputs& in) { return in[0].index(subscripts(in[1])); }

Problem lookup(const Tensor& table, const Tensor& ids) {
  return {{table, ids}, rows_moved(table, ids), [](const Inputs& in) {
            return at::embedding(in[0], in[1]);
          }};
}

Problem embedding_wide(int64_t s) {
  const Tensor table = data({8192 * s, 768}, kBFloat16);
  return lookup(table, distinct(4096 * s, 8192 * s));
}

Problem embedding_narrow(int64_t s) {
  const Tensor table = data({131072 * s, 16});
  return lookup(table, distinct(65536 * s, 131072 * s));
}

Problem rows_misaligned(int64_t s) {
  const Inputs inputs{data({16384 * s, 257}, kBFloat16), distinct(8192 * s, 16384 * s)};
  return {inputs, rows_moved(inputs[0], inputs[1]),
          [](const Inputs& in) { return in[0].index_select(0, in[1]); }};
}

Problem shuffle_points(int64_t s) {
  const Inputs inputs{data({262144 * s, 3}), distinct(262144 * s, 262144 * s)};
  return {inputs, rows_moved(inputs[0], inputs[1]), subscript};
}

Problem mask_boxes(int64_t s) {
  const Tensor boxes = data({131072 * s, 9});
  const Tensor keep = at::rand({131072 * s}).lt(0.9);
  return {{boxes, keep}, bytes(keep) + 2 * keep.sum().item<int64_t>() * bytes(boxes[0]), subscript};
}

Problem matcher_columns(int64_t s) {
  const Tensor prob = data({9600 * s, 80});
  return {{prob, uniform(200, 80)}, bytes(prob) + prob.size(0) * 200 * 4, [](const Inputs& in) {
            return in[0].index(subscripts(Tensor(), in[1]));
          }};
}

Problem batched_queries(int64_t s) {
  const Tensor memory = data({16 * s, 900, 256}, kBFloat16);
  const Tensor top = shuffled_rows(16 * s, 900).narrow(1, 0, 300).contiguous();
  return {{memory, at::arange(16 * s).unsqueeze(1), top},
          rows_moved(memory[0], top),
          [](const Inputs& in) { return in[0].index(subscripts(in[1], in[2])); }};
}

Problem gather_last_dim(int64_t s) {
  const Inputs inputs{data({1024 * s, 1024}), shuffled_rows(1024 * s, 1024)};
  return {inputs, 2 * bytes(inputs[0]) + bytes(inputs[1]),
          [](const Inputs& in) { return in[0].gather(1, in[1]); }};
}

Problem gather_tokens(int64_t s) {
  const Inputs inputs{data({16 * s, 196, 768}, kBFloat16), shuffled_rows(16 * s, 196)};
  return {inputs, 2 * bytes(inputs[0]) + bytes(inputs[1]),
          [](const Inputs& in) { return in[0].gather(1, in[1].unsqueeze(-1).expand_as(in[0])); }};
}

Problem cache_update(int64_t s) {
  const Inputs inputs{data({4096 * s, 8, 128}, kBFloat16), distinct(2048 * s, 4096 * s),
                      data({2048 * s, 8, 128}, kBFloat16)};
  return {inputs, rows_moved(inputs[0], inputs[1]),
          [](const Inputs& in) { return in[0].index_put_(subscripts(in[1]), in[2]); }};
}

// Rows are added to a table at skewed positions. Each row that is hit crosses the bus `passes`
// times.
Problem accumulation(int64_t rows, int64_t count, int64_t width, at::ScalarType dtype, int passes,
                     Call call) {
  const Inputs inputs{data({rows, width}, dtype), zipf(count, rows), data({count, width}, dtype)};
  const int64_t hit_bytes = count_distinct(inputs[1]) * bytes(inputs[0][0]);
  return {inputs, bytes(inputs[1]) + bytes(inputs[2]) + passes * hit_bytes, std::move(call)};
}

Problem index_backward(int64_t s) {
  return accumulation(8192 * s, 16384 * s, 64, at::kFloat, 2, [](const Inputs& in) {
    return in[0].index_put_(subscripts(in[1]), in[2], /*accumulate=*/true);
  });
}

Problem graph_index_add(int64_t s) {
  return accumulation(2048 * s, 16384 * s, 64, at::kFloat, 1,
                      [](const Inputs& in) { return in[0].index_add_(0, in[1], in[2]); });
}

Problem graph_scatter_add(int64_t s) {
  return accumulation(2048 * s, 16384 * s, 128, kBFloat16, 1, [](const Inputs& in) {
    return in[0].scatter_add_(0, in[1].unsqueeze(1).expand_as(in[2]), in[2]);
  });
}

Problem embedding_backward(int64_t s) {
  const Inputs inputs{data({8192 * s, 256}, kBFloat16), zipf(8192 * s, 4096 * s)};
  return {inputs, bytes(inputs) + 4096 * s * 256 * 2, [s](const Inputs& in) {
            return at::embedding_dense_backward(in[0], in[1], 4096 * s, -1, false);
          }};
}

Problem insert_image_tokens(int64_t s) {
  const Inputs inputs{data({2048 * s, 512}, kBFloat16), distinct(2048 * s, 2048 * s).lt(1024 * s),
                      data({1024 * s, 512}, kBFloat16)};
  return {inputs, 2 * bytes(inputs[2]), [](const Inputs& in) {
            return in[0].masked_scatter_(in[1].unsqueeze(1).expand_as(in[0]), in[2]);
          }};
}

}  // namespace

std::vector<Workload> indexing_workloads() {
  return {
      {"embedding_wide", embedding_wide},
      {"embedding_narrow", embedding_narrow},
      {"rows_misaligned", rows_misaligned},
      {"shuffle_points", shuffle_points},
      {"mask_boxes", mask_boxes},
      {"matcher_columns", matcher_columns},
      {"batched_queries", batched_queries},
      {"gather_last_dim", gather_last_dim},
      {"gather_tokens", gather_tokens},
      {"cache_update", cache_update},
      {"index_backward", index_backward},
      {"graph_index_add", graph_index_add},
      {"graph_scatter_add", graph_scatter_add},
      {"embedding_backward", embedding_backward},
      {"insert_image_tokens", insert_image_tokens},
  };
}

}  // namespace surefoot::bench
