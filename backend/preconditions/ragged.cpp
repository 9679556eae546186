// Ops that cut a dimension into pieces, by their lengths or their offsets.

#include <algorithm>
#include <vector>

#include "backend/preconditions/rules.h"

namespace surefoot::backend::rules {
namespace {

constexpr Wording kRepeatWords{"repeats can not be negative: all should be 0 or more",
                               "output_size is {size}, but the repeats add up to {sum}"};
constexpr Wording kLengthWords{
    "lengths must be 0 or more",
    "the lengths in row {row} add up to {sum}, but the data has size {size} on that axis"};
constexpr Wording kOffsetWords{.rule = "offsets must be in ascending order and in [0, {size}]",
                               .is_bounds_error = true};

// In place of a bad row, the first piece takes `total`.
RowRule lengths_adding_up_to(const Wording& wording, int64_t total) {
  const auto sum = static_cast<double>(total);
  return {&wording,
          {.elements = {.integers = {0, INT64_MAX}}, .sum = {sum, sum}, .first_stand_in = total},
          total};
}

// In place of a bad row, every piece is empty.
RowRule offsets_within(int64_t size) {
  return {&kOffsetWords, {.elements = {.integers = {0, size}}, .ascends = true}, size};
}

// Each level's offsets point into the next level's pieces, and the last level's into the values.
void check_levels(StockCall& call, int64_t values) {
  std::vector<Tensor> levels = call["offsets"].toTensorVector();
  if (std::ranges::count(levels, 0, &Tensor::numel) != 0) return;
  for (size_t i = 0; i < levels.size(); ++i) {
    check(call, levels[i],
          offsets_within(i + 1 < levels.size() ? levels[i + 1].numel() - 1 : values));
  }
  call["offsets"] = levels;
}

}  // namespace

void repeat_interleave(StockCall& call) {
  Tensor& repeats = call.tensor("repeats");
  const auto total = call["output_size"].toOptional<int64_t>();
  if (call.device.is_cpu() || repeats.dim() != 1 || total.value_or(0) < 0) return;
  RowRule rule = lengths_adding_up_to(kRepeatWords, total.value_or(0));
  if (!total) rule.test.sum.highest = plans::kInfinity;
  check(call, repeats, rule);
}

// Stock prefers the offsets, and refuses any that do not run along `axis`. Its gradient has no
// `unsafe`, and takes what either kind of forward pass did.
void segment_reduce(StockCall& call) {
  const Tensor& data = call.tensor("data");
  const bool has_offsets = call.tensor("offsets").defined();
  const bool may_leave_a_rest = !call.has("unsafe") || call["unsafe"].toBool();
  Tensor& cuts = call.tensor(has_offsets ? "offsets" : "lengths");
  const int64_t axis = call["axis"].toInt() + (call["axis"].toInt() < 0 ? data.dim() : 0);
  if (!cuts.defined() || axis < 0 || axis >= data.dim() || axis != cuts.dim() - 1) return;
  call.subject = Subject::of(data);
  const int64_t size = data.size(axis);
  RowRule rule = has_offsets ? offsets_within(size) : lengths_adding_up_to(kLengthWords, size);
  if (!has_offsets && may_leave_a_rest) rule.test.sum.lowest = 0;
  // The mean of an empty segment is NaN, so in a bad row's place each has an element if it can.
  rule.test.counts_up = has_offsets;
  rule.test.other_stand_in = cuts.size(-1) <= size ? 1 : 0;
  rule.test.first_stand_in -= rule.test.other_stand_in * (cuts.size(-1) - 1);
  // On the CPU, stock refuses the other lengths itself.
  if (has_offsets || may_leave_a_rest || !call.device.is_cpu()) check(call, cuts, rule);
}

void jagged_to_padded(StockCall& call) {
  if (const Tensor& values = call.tensor("values"); values.dim() != 0)
    check_levels(call, values.size(0));
}

void padded_to_jagged(StockCall& call) {
  // Without a length, stock waits to read the last offset.
  const int64_t size = call["total_L"].toOptional<int64_t>().value_or(INT64_MAX);
  if (size >= 0) check_levels(call, size);
}

// The groups are cut from the rows of `self`, the columns of `mat2`, or the dimension they share.
void grouped_mm(StockCall& call) {
  const Tensor& self = call.tensor("self");
  const Tensor& mat2 = call.tensor("mat2");
  if (self.dim() != 2 && mat2.dim() != 2) return;
  const int64_t size = self.dim() != 2   ? mat2.size(1)
                       : mat2.dim() != 2 ? self.size(0)
                                         : std::min(self.size(1), mat2.size(0));
  RowRule ends = offsets_within(size);
  ends.test.first_stand_in = ends.test.other_stand_in = size;  // stock writes nothing past the last
  check(call, call.tensor("offs"), ends);
}

// The ids of a pruned table point into its mapping, which has a row or -1 for each. A mapping of
// one entry stands for none.
void quantized_bag(StockCall& call) {
  const Tensor& weight = call.tensor("weight");
  if (weight.dim() != 2) return;
  Bounds ids{.size = weight.size(0), .role = Role::kToken};
  const Tensor& mapping = call.tensor("compressed_indices_mapping");
  if (call["pruned_weights"].toBool() && mapping.defined() && mapping.numel() != 1) {
    // On the CPU it may be far longer than the ids, and stock checks the rows that it uses.
    if (!call.device.is_cpu())
      check(call, call.index("compressed_indices_mapping"), {.size = ids.size, .ignored = -1});
    ids.size = mapping.numel();
  }
  const Index indices = call.index("indices");
  const Tensor& factors = call.tensor("per_sample_weights");
  TORCH_CHECK(!factors.defined() || factors.numel() == 0 || factors.numel() >= indices.numel(),
              call.name(), " was given ", indices.numel(), " indices, but ", factors.numel(),
              " per_sample_weights");
  check(call, indices, ids);
  call.index("offsets");
  check(call, call.tensor("offsets"), offsets_within(indices.numel()));
}

}  // namespace surefoot::backend::rules
