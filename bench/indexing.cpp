#include <ATen/ops/arange.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/embedding_dense_backward.h>
#include <ATen/ops/rand.h>

#include "bench/workload.h"

namespace surefoot::bench {
namespace {

using at::kBFloat16;
using at::kFloat;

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

Problem embedding_wide(Shape& s) {
  const Tensor table = data_of(s, {s.count(8192), s.width(768)}, kBFloat16);
  return lookup(table, distinct(s.count(4096), s.count(8192)));
}

Problem embedding_narrow(Shape& s) {
  const Tensor table = data_of(s, {s.count(131072), s.width(16)}, kFloat);
  return lookup(table, distinct(s.count(65536), s.count(131072)));
}

Problem rows_misaligned(Shape& s) {
  const Inputs inputs{data_of(s, {s.count(16384), s.width(257)}, kBFloat16),
                      distinct(s.count(8192), s.count(16384))};
  return {inputs, rows_moved(inputs[0], inputs[1]),
          [](const Inputs& in) { return in[0].index_select(0, in[1]); }};
}

Problem shuffle_points(Shape& s) {
  const Inputs inputs{data_of(s, {s.count(262144), s.width(3)}, kFloat),
                      distinct(s.count(262144), s.count(262144))};
  return {inputs, rows_moved(inputs[0], inputs[1]), subscript};
}

Problem mask_boxes(Shape& s) {
  const Tensor boxes = data_of(s, {s.count(131072), s.width(9)}, kFloat);
  const Tensor keep = at::rand({s.count(131072)}).lt(0.9);
  return {{boxes, keep}, bytes(keep) + 2 * keep.sum().item<int64_t>() * bytes(boxes[0]), subscript};
}

Problem matcher_columns(Shape& s) {
  const Tensor prob = data_of(s, {s.count(9600), s.width(80)}, kFloat);
  const Tensor labels = uniform(s.width(200), prob.size(1));
  return {{prob, labels},
          bytes(prob) + prob.size(0) * labels.numel() * prob.element_size(),
          [](const Inputs& in) { return in[0].index(subscripts(Tensor(), in[1])); }};
}

Problem batched_queries(Shape& s) {
  const Tensor memory = data_of(s, {s.count(16), 900, s.width(256)}, kBFloat16);
  const Tensor top = shuffled_rows(s.count(16), 900).narrow(1, 0, 300).contiguous();
  return {{memory, at::arange(s.count(16)).unsqueeze(1), top},
          rows_moved(memory[0], top),
          [](const Inputs& in) { return in[0].index(subscripts(in[1], in[2])); }};
}

Problem gather_last_dim(Shape& s) {
  const Tensor x = data_of(s, {s.count(1024), s.width(1024)}, kFloat);
  const Inputs inputs{x, shuffled_rows(x.size(0), x.size(1))};
  return {inputs, 2 * bytes(inputs[0]) + bytes(inputs[1]),
          [](const Inputs& in) { return in[0].gather(1, in[1]); }};
}

Problem gather_tokens(Shape& s) {
  const Inputs inputs{data_of(s, {s.count(16), 196, s.width(768)}, kBFloat16),
                      shuffled_rows(s.count(16), 196)};
  return {inputs, 2 * bytes(inputs[0]) + bytes(inputs[1]),
          [](const Inputs& in) { return in[0].gather(1, in[1].unsqueeze(-1).expand_as(in[0])); }};
}

Problem cache_update(Shape& s) {
  const Tensor cache = data_of(s, {s.count(4096), 8, s.width(128)}, kBFloat16);
  const Inputs inputs{cache, distinct(s.count(2048), s.count(4096)),
                      data({s.count(2048), 8, cache.size(2)}, cache.scalar_type())};
  return {inputs, rows_moved(inputs[0], inputs[1]),
          [](const Inputs& in) { return in[0].index_put_(subscripts(in[1]), in[2]); }};
}

// Rows are added to a table at skewed positions. Each row that is hit crosses the bus `passes`
// times.
Problem accumulation(const Tensor& table, int64_t count, int passes, Call call) {
  const Inputs inputs{table, zipf(count, table.size(0)),
                      data({count, table.size(1)}, table.scalar_type())};
  const int64_t hit_bytes = count_distinct(inputs[1]) * bytes(inputs[0][0]);
  return {inputs, bytes(inputs[1]) + bytes(inputs[2]) + passes * hit_bytes, std::move(call)};
}

Problem index_backward(Shape& s) {
  const Tensor table = data_of(s, {s.count(8192), s.width(64)}, kFloat);
  return accumulation(table, s.count(16384), 2, [](const Inputs& in) {
    return in[0].index_put_(subscripts(in[1]), in[2], /*accumulate=*/true);
  });
}

Problem graph_index_add(Shape& s) {
  const Tensor nodes = data_of(s, {s.count(2048), s.width(64)}, kFloat);
  return accumulation(nodes, s.count(16384), 1,
                      [](const Inputs& in) { return in[0].index_add_(0, in[1], in[2]); });
}

Problem graph_scatter_add(Shape& s) {
  const Tensor nodes = data_of(s, {s.count(2048), s.width(128)}, kBFloat16);
  return accumulation(nodes, s.count(16384), 1, [](const Inputs& in) {
    return in[0].scatter_add_(0, in[1].unsqueeze(1).expand_as(in[2]), in[2]);
  });
}

Problem embedding_backward(Shape& s) {
  const int64_t rows = s.count(4096);
  const Inputs inputs{data_of(s, {s.count(8192), s.width(256)}, kBFloat16),
                      zipf(s.count(8192), rows)};
  return {inputs, bytes(inputs) + rows * bytes(inputs[0][0]), [rows](const Inputs& in) {
            return at::embedding_dense_backward(in[0], in[1], rows, -1, false);
          }};
}

Problem insert_image_tokens(Shape& s) {
  const Tensor text = data_of(s, {s.count(2048), s.width(512)}, kBFloat16);
  const Inputs inputs{text, distinct(s.count(2048), s.count(2048)).lt(s.count(1024)),
                      data({s.count(1024), text.size(1)}, text.scalar_type())};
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
