// The constructors of sparse tensors. They wait in either mode: a result that had a checked copy
// for its indices would no longer share the user's, and every sparse kernel trusts them.

#include "backend/preconditions/rules.h"

namespace surefoot::backend::rules {
namespace {

constexpr Wording kCompressedWords{
    .rule = "compressed indices must be ascending from 0 to the number of values, {size}",
    .is_bounds_error = true};

}  // namespace

void sparse_coo(StockCall& call) {
  call.always_wait();
  call.subject = {call.tensor("values").scalar_type(), call["size"].toDimVector()};
  Tensor& indices = call.tensor("indices");
  if (indices.dim() == 2 && indices.size(0) <= std::ssize(call.subject.sizes))
    check_coordinates(call, indices);
}

// Without a size, stock infers one.
void sparse_compressed(StockCall& call) {
  call.always_wait();
  const auto layout = call["layout"].toOptional<at::Layout>();
  const bool is_blocked = layout == at::kSparseBsr || layout == at::kSparseBsc;
  const bool is_by_row = layout == at::kSparseCsr || layout == at::kSparseBsr;
  Tensor& compressed = call.tensor("compressed_indices");
  const Tensor& plain = call.tensor("plain_indices");
  const Tensor& values = call.tensor("values");
  call.subject = Subject::of(values);
  c10::DimVector& sizes = call.subject.sizes;
  if (call.has("size")) sizes = call["size"].toDimVector();
  const int64_t batch_dims = compressed.dim() - 1;
  if (!layout || batch_dims < 0 || plain.dim() != compressed.dim() ||
      plain.device() != compressed.device() ||
      values.dim() < compressed.dim() + (is_blocked ? 2 : 0) ||
      (call.has("size") && std::ssize(sizes) < batch_dims + 2)) {
    return;
  }

  const int64_t count = plain.size(-1);
  Bounds across{.dim = batch_dims + (is_by_row ? 1 : 0), .size = INT64_MAX};
  TORCH_CHECK(values.size(batch_dims) == count, call.name(), " was given ", count,
              " plain indices, but ", values.size(batch_dims), " values");
  if (call.has("size")) {
    const auto blocks_in = [&](int64_t dim) {
      return sizes[dim] / std::max<int64_t>(is_blocked ? values.size(dim + 1) : 1, 1);
    };
    across.size = blocks_in(across.dim);
    const int64_t wanted = blocks_in(batch_dims + (is_by_row ? 0 : 1)) + 1;
    TORCH_CHECK(count == 0 || compressed.size(-1) == wanted, call.name(), " needs ", wanted,
                " compressed indices for size ", c10::IntArrayRef(sizes), ", but was given ",
                compressed.size(-1));
  }
  const plans::RowRule starts{.elements = {.integers = {0, count}},
                              .ascends = true,
                              .starts_at_lowest = true,
                              .ends_at_highest = true,
                              .other_stand_in = count};
  check(call, compressed, RowRule{&kCompressedWords, starts, count});
  check(call, call.index("plain_indices"), across);
}

}  // namespace surefoot::backend::rules
