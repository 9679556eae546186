#include "backend/preconditions/safe_arguments.h"

#include <cmath>

#include "backend/check/checked_copy.h"
#include "backend/lowering/selection.h"

namespace surefoot::backend::checked {
namespace {

constexpr Wording kCompressedWords{
    .rule = "compressed indices must be ascending from 0 to the number of values, {size}",
    .is_bounds_error = true};
constexpr Wording kBoxWords{
    .rule = "the first number of a box is its image, so all must be in [0, {size})",
    .is_bounds_error = true};

Op check_index_op("surefoot::check_index");

Index admitted(Op& op, const char* name, const Tensor& index) {
  return localize({op.name, name}, index.device(), index);
}

void finish_before_stock(Call& call) {
  call.count_as_stock();
  call.finish();
}

}  // namespace

Tensor safe_coordinates(Op& op, const Tensor& indices, const Tensor& values,
                        at::IntArrayRef sizes) {
  if (indices.dim() != 2 || indices.size(0) > std::ssize(sizes)) return indices;
  Call call(op, Form::kFunctional, indices.device());
  call.admit({op.name, "values"}, values);
  Tensor safe = Sanitizer(call, values.scalar_type(), sizes, Raises::kAlwaysAtTheCall)
                    .coordinates(admitted(op, "indices", indices));
  finish_before_stock(call);
  return safe;
}

std::pair<Tensor, Tensor> safe_compressed(Op& op, const Tensor& compressed, const Tensor& plain,
                                          const Tensor& values, at::OptionalIntArrayRef sizes,
                                          at::Layout layout) {
  const bool is_blocked = layout == at::kSparseBsr || layout == at::kSparseBsc;
  const bool is_by_row = layout == at::kSparseCsr || layout == at::kSparseBsr;
  const int64_t batch_dims = compressed.dim() - 1;
  if (batch_dims < 0 || plain.dim() != compressed.dim() || plain.device() != compressed.device() ||
      values.dim() < compressed.dim() + (is_blocked ? 2 : 0) ||
      (sizes && std::ssize(*sizes) < batch_dims + 2)) {
    return {compressed, plain};
  }
  Call call(op, Form::kFunctional, compressed.device());
  call.admit({op.name, "values"}, values);
  Sanitizer sanitizer(call, values.scalar_type(), sizes.value_or(values.sizes()),
                      Raises::kAlwaysAtTheCall);

  const int64_t count = plain.size(-1);
  const RowRule starts{&kCompressedWords,
                       {.elements = {.integers = {0, count}},
                        .ascends = true,
                        .spans = true,
                        .other_stand_in = count},
                       count};
  Bounds across{.dim = batch_dims + (is_by_row ? 1 : 0), .size = INT64_MAX};
  TORCH_CHECK(values.size(batch_dims) == count, op.name, " was given ", count,
              " plain indices, but ", values.size(batch_dims), " values");
  if (sizes) {
    const auto blocks_in = [&](int64_t dim) {
      return (*sizes)[dim] / std::max<int64_t>(is_blocked ? values.size(dim + 1) : 1, 1);
    };
    across.size = blocks_in(across.dim);
    const int64_t wanted = blocks_in(batch_dims + (is_by_row ? 0 : 1)) + 1;
    TORCH_CHECK(count == 0 || compressed.size(-1) == wanted, op.name, " needs ", wanted,
                " compressed indices for size ", *sizes, ", but was given ", compressed.size(-1));
  }
  std::pair safe{sanitizer.rows(admitted(op, "compressed_indices", compressed), starts),
                 sanitizer.indices(admitted(op, "plain_indices", plain), across)};
  finish_before_stock(call);
  return safe;
}

Tensor safe_sparse_selection(Op& op, const Tensor& self, int64_t dim, const Tensor& index) {
  if (index.device() != self.device() || dim < -self.dim() || dim >= self.dim()) return index;
  Call call(op, Form::kFunctional, self.device());
  call.checks.note_input(self);
  const Bounds bounds{dim < 0 ? dim + self.dim() : dim, self.size(dim), Negatives::kWrap};
  Tensor safe = Sanitizer(call, self, Raises::kLate).indices(admitted(op, "index", index), bounds);
  finish_before_stock(call);
  return safe;
}

Tensor safe_gradient_ids(Op& op, const Tensor& ids, const Tensor& grad, at::IntArrayRef sizes,
                         const Bounds& bounds) {
  Call call(op, Form::kFunctional, ids.device());
  call.admit({op.name, "grad"}, grad);
  Tensor safe = Sanitizer(call, grad.scalar_type(), sizes, Raises::kLate)
                    .indices(admitted(op, "indices", ids), bounds);
  finish_before_stock(call);
  return safe;
}

Tensor safe_boxes(Op& op, const Tensor& features, const Tensor& boxes, int64_t images) {
  constexpr int64_t kBoxLength = 5;
  if (boxes.dim() != 2 || boxes.size(1) != kBoxLength) return boxes;
  Call call(op, Form::kFunctional, boxes.device());
  call.checks.note_input(features);
  // The kernels truncate. With no image, nothing is above -1 and below 0 that they could use.
  const double highest = images == 0 ? -1 : std::nextafter(static_cast<double>(images), 0);
  const ElementRule rule{&kBoxWords, {.reals = {std::nextafter(-1.0, 0), highest}}, images};
  Tensor safe = Sanitizer(call, features, Raises::kLate)
                    .elements(boxes.contiguous(), rule, {kernels::FastDivisor(kBoxLength), 1});
  finish_before_stock(call);
  return safe;
}

void check_before_decomposition(Op& op, const Tensor& index, at::ScalarType dtype,
                                at::IntArrayRef sizes, const Bounds& bounds) {
  Call call(op, Form::kFunctional, index.device());
  IndexCheck check(dtype, sizes);
  check.add(admitted(op, "indices", index), bounds);
  call.checks.run_pass(check);
  call.decline();
  call.finish();
}

Tensor check_index(const Tensor& index, int64_t size) {
  TORCH_CHECK_TYPE(is_integer_index(index), "check_index takes int32 or int64 indices, not ",
                   index.scalar_type());
  TORCH_CHECK_VALUE(size >= 0, "check_index takes a size of 0 or more, not ", size);
  Call call(check_index_op, Form::kFunctional, index.device());
  Tensor safe = Sanitizer(call, index, Raises::kLate)
                    .copy_of_indices(admitted(check_index_op, "index", index), {.size = size});
  call.finish();
  return safe;
}

}  // namespace surefoot::backend::checked
