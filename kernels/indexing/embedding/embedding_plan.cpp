#include "kernels/indexing/embedding/embedding_plan.h"

namespace surefoot::kernels::indexing {

BagForward plan_bag_forward(const Bags& bags, const Tuning& tuning) {
  const int element = size_of(bags.dtype);
  const auto [data, row_bytes, column_bytes] = bags.table;
  const bool takes_vectors =
      column_bytes == element &&
      word_bytes_of(data, row_bytes, bags.columns * element) == kMaxWordBytes;
  const Row row({bags.columns, element, column_bytes, {}},
                takes_vectors ? kMaxWordBytes / element : 1);
  const int64_t offsets = bags.lists[1].entries;
  const int64_t pieces = std::min(bags.lists[0].entries / offsets / tuning.bag_min_piece_rows,
                                  tuning.bag_wanted_threads / (offsets * row.columns));
  const int piece_bits = log2_floor(std::max<int64_t>(pieces, 1));
  const int member_bits = std::min(piece_bits, log2_floor(kEmbeddingThreads) - row.lanes_log2);
  // Fewer parts than these save less than the second launch costs.
  const int part_bits = piece_bits - member_bits < 2
                            ? 0
                            : std::min(piece_bits - member_bits, log2_floor(kMaxBagParts));
  const auto blocks = ceil_div<int64_t>(offsets * row.lanes() << member_bits, kEmbeddingThreads);
  const auto column_blocks = std::min(ceil_div<int64_t>(row.columns, row.lanes()), kMaxBlocksY);
  return {bags,
          row,
          member_bits,
          part_bits,
          static_cast<unsigned>(blocks),
          static_cast<unsigned>(column_blocks)};
}

std::optional<SortedScatterPlan> plan_bag_backward(const IndexLists& indices,
                                                   const Matrix& gradient, const Matrix& table,
                                                   int64_t columns, Dtype dtype, Reduce op,
                                                   const Tuning& tuning) {
  // As though each index had a gradient row of its own.
  IndexedSpace space{gradient.data, table.data, size_of(dtype), indices, {table.row_bytes}};
  const int64_t row_bytes = gradient.row_bytes != 0 ? gradient.row_bytes : kMaxWordBytes;
  space.add({indices[0].entries, row_bytes, 0, {indices[0].strides[0]}});
  const Axis row{columns, gradient.column_bytes, table.column_bytes, {}};
  space.add(row);
  auto plan = plan_sorted_scatter(space, dtype, {op, /*include_self=*/false}, tuning);
  if (!plan) return plan;
  SortedPassPlan& pass = plan->first_pass;
  pass.source_unit_bytes = gradient.row_bytes;
  // A lone index gives the space no axis of rows, and yet its bag may be any of them.
  if (indices[0].entries == 1 && row_bytes % kMaxWordBytes != 0) {
    pass.row = cut_row(row, /*widest=*/1, dtype, op, pass.spread);
  }
  return plan;
}

}  // namespace surefoot::kernels::indexing
