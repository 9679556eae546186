// Ops that cut a dimension into pieces, by their lengths or their offsets.

#include <ATen/core/Tensor.h>
#include <ATen/ops/_jagged_to_padded_dense_forward_ops.h>
#include <ATen/ops/_padded_dense_to_jagged_forward_ops.h>
#include <ATen/ops/_segment_reduce_backward_ops.h>
#include <ATen/ops/repeat_interleave_ops.h>
#include <ATen/ops/segment_reduce_ops.h>

#include <algorithm>
#include <vector>

#include "backend/check/checked_copy.h"
#include "backend/preconditions/ops.h"

#if SUREFOOT_HAS_GROUPED_MM
#include <ATen/ops/_grouped_mm_ops.h>
#endif

namespace surefoot::backend::checked {
namespace {

constexpr Wording kRepeatWords{"repeats can not be negative: all should be 0 or more",
                               "output_size is {size}, but the repeats add up to {sum}"};
constexpr Wording kLengthWords{
    "lengths must be 0 or more",
    "the lengths in row {row} add up to {sum}, but the data has size {size} on that axis"};
constexpr Wording kOffsetWords{.rule = "offsets must be in ascending order and in [0, {size}]",
                               .is_bounds_error = true};

// In place of a bad row, the first piece takes `total`.
RowRule lengths_rule(const Wording& wording, int64_t total, plans::Interval<double> sum) {
  return {&wording,
          {.elements = {.integers = {0, INT64_MAX}}, .sum = sum, .first_stand_in = total},
          total};
}

RowRule lengths_adding_up_to(const Wording& wording, int64_t total) {
  return lengths_rule(wording, total, {static_cast<double>(total), static_cast<double>(total)});
}

// In place of a bad row, every piece is empty.
RowRule offsets_within(int64_t size) {
  return {&kOffsetWords, {.elements = {.integers = {0, size}}, .ascends = true}, size};
}

// Autograd passes an undefined tensor for one that was left out.
bool is_given(const OptionalTensor& tensor) { return tensor.has_value() && tensor->defined(); }

struct Segments {
  OptionalTensor lengths;
  OptionalTensor offsets;
};

// Stock prefers the offsets, and refuses any that do not run along `axis`.
Segments safe_segments(Sanitizer& sanitizer, const Tensor& data, const Segments& given,
                       int64_t axis, bool may_leave_a_rest) {
  const Tensor cuts = (is_given(given.offsets) ? given.offsets : given.lengths).value_or(Tensor());
  if (axis < 0) axis += data.dim();
  if (!cuts.defined() || axis < 0 || axis >= data.dim() || axis != cuts.dim() - 1) return given;
  const int64_t size = data.size(axis);
  if (is_given(given.offsets)) {
    return {given.lengths, sanitizer.rows(cuts, offsets_within(size))};
  }
  const RowRule rule = may_leave_a_rest
                           ? lengths_rule(kLengthWords, size, {0, static_cast<double>(size)})
                           : lengths_adding_up_to(kLengthWords, size);
  return {sanitizer.rows(cuts, rule), std::nullopt};
}

// Each level's offsets point into the next level's pieces, and the last level's into the values.
std::vector<Tensor> safe_levels(Call& call, Sanitizer& sanitizer, at::TensorList offsets,
                                int64_t values) {
  std::vector<Tensor> levels = offsets.vec();
  const auto is_here = [&](const Tensor& level) {
    return level.device() == call.device.id() && level.numel() != 0;
  };
  if (!std::ranges::all_of(levels, is_here)) return levels;
  for (size_t i = 0; i < levels.size(); ++i) {
    const int64_t size = i + 1 < levels.size() ? levels[i + 1].numel() - 1 : values;
    levels[i] = sanitizer.rows(levels[i], offsets_within(size));
  }
  return levels;
}

}  // namespace

void repeat_interleave(Call& call, const Tensor& repeats,
                       const std::optional<c10::SymInt>& output_size) {
  const int64_t total = output_size.value_or(0).expect_int();
  if (call.device.is_cpu() || repeats.dim() != 1 || total < 0) return call.leave_to_stock();
  Sanitizer sanitizer(call, repeats, Raises::kAtTheCall);
  const RowRule rule = output_size ? lengths_adding_up_to(kRepeatWords, total)
                                   : lengths_rule(kRepeatWords, 0, {0, plans::kInfinity});
  sanitizer.run_stock<at::_ops::repeat_interleave_Tensor>(sanitizer.rows(repeats, rule),
                                                          output_size);
  if (!output_size) sanitizer.raise_if_known();
}

void segment_reduce(Call& call, const Tensor& data, SchemaString reduce,
                    const OptionalTensor& lengths, const OptionalTensor& indices,
                    const OptionalTensor& offsets, int64_t axis, bool unsafe,
                    const std::optional<at::Scalar>& initial) {
  const bool stock_waits_to_check = !is_given(offsets) && !unsafe;
  if (call.device.is_cpu() && stock_waits_to_check) return call.leave_to_stock();
  Sanitizer sanitizer(call, data, Raises::kLate);
  const Segments safe = safe_segments(sanitizer, data, {lengths, offsets}, axis, unsafe);
  sanitizer.run_stock<at::_ops::segment_reduce>(data, reduce, safe.lengths, indices, safe.offsets,
                                                axis, unsafe, initial);
  if (stock_waits_to_check) sanitizer.raise_if_known();
}

void segment_reduce_backward(Call& call, const Tensor& grad, const Tensor& output,
                             const Tensor& data, SchemaString reduce, const OptionalTensor& lengths,
                             const OptionalTensor& offsets, int64_t axis,
                             const std::optional<at::Scalar>& initial) {
  Sanitizer sanitizer(call, data, Raises::kLate);
  const Segments safe =
      safe_segments(sanitizer, data, {lengths, offsets}, axis, /*may_leave_a_rest=*/true);
  sanitizer.run_stock<at::_ops::_segment_reduce_backward>(grad, output, data, reduce, safe.lengths,
                                                          safe.offsets, axis, initial);
}

void jagged_to_padded(Call& call, const Tensor& values, at::TensorList offsets,
                      c10::SymIntArrayRef max_lengths, double padding_value) {
  if (values.dim() == 0) return call.leave_to_stock();
  Sanitizer sanitizer(call, values, Raises::kLate);
  sanitizer.run_stock<at::_ops::_jagged_to_padded_dense_forward>(
      values, safe_levels(call, sanitizer, offsets, values.size(0)), max_lengths, padding_value);
}

void padded_to_jagged(Call& call, const Tensor& dense, at::TensorList offsets,
                      const std::optional<c10::SymInt>& total_length) {
  // Without a length, stock waits to read the last offset.
  const int64_t size = total_length.value_or(INT64_MAX).expect_int();
  if (size < 0) return call.leave_to_stock();
  Sanitizer sanitizer(call, dense, Raises::kLate);
  sanitizer.run_stock<at::_ops::_padded_dense_to_jagged_forward>(
      dense, safe_levels(call, sanitizer, offsets, size), total_length);
  if (!total_length) sanitizer.raise_if_known();
}

#if SUREFOOT_HAS_GROUPED_MM
void grouped_mm(Call& call, const Tensor& self, const Tensor& mat2, const OptionalTensor& offs,
                const OptionalTensor& bias, std::optional<at::ScalarType> out_dtype) {
  const Tensor ends = offs.value_or(Tensor());
  if (!ends.defined() || (self.dim() != 2 && mat2.dim() != 2)) {
    return call.leave_to_stock();
  }
  // The groups are cut from the rows of `self`, the columns of `mat2`, or the dimension they share.
  const int64_t size = self.dim() != 2   ? mat2.size(1)
                       : mat2.dim() != 2 ? self.size(0)
                                         : std::min(self.size(1), mat2.size(0));
  Sanitizer sanitizer(call, self, Raises::kLate);
  sanitizer.run_stock<at::_ops::_grouped_mm>(self, mat2, sanitizer.rows(ends, offsets_within(size)),
                                             bias, out_dtype);
}
#endif

}  // namespace surefoot::backend::checked
