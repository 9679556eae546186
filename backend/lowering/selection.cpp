#include "backend/lowering/selection.h"

#include <algorithm>

#include "backend/check/gates.h"
#include "backend/core/copy.h"
#include "kernels/indexing/unflatten.h"

namespace surefoot::backend {
namespace {

// A 0-dim tensor is indexed as a vector of one element.
int64_t size_at(const Tensor& table, int64_t dim) { return table.dim() == 0 ? 1 : table.size(dim); }

int64_t stride_at(const Tensor& table, int64_t dim) {
  return dim < table.dim() ? table.stride(dim) : 0;
}

std::optional<int64_t> even_stride(const Tensor& table, int64_t first, int64_t last) {
  if (table.numel() == 0) return 0;
  int64_t stride = 0;
  int64_t elements = 1;
  for (int64_t d = last - 1; d >= first; --d) {
    if (table.size(d) == 1) continue;
    if (elements == 1) stride = table.stride(d);
    if (table.stride(d) != stride * elements) return std::nullopt;
    elements *= table.size(d);
  }
  return stride;
}

}  // namespace

bool Selection::is_empty() const { return std::ranges::find(sizes, 0) != sizes.end(); }

void Selection::keep(int64_t first, int64_t last) {
  for (int64_t d = first; d < last; ++d) {
    sizes.push_back(table.size(d));
    table_strides.push_back(table.stride(d));
  }
}

void Selection::add_indexed_axes(at::IntArrayRef shape) {
  sizes.append(shape.begin(), shape.end());
  table_strides.append(shape.size(), 0);
}

Selection whole(const Tensor& table) {
  Selection selection{.table = table, .distinct = true};
  selection.keep(0, table.dim());
  return selection;
}

Selection along_dim(const Tensor& table, int64_t dim, const Index& index, Negatives negatives) {
  dim = at::maybe_wrap_dim(dim, table.dim());
  Selection selection{.table = table, .sizes = c10::DimVector(index.sizes())};
  for (int64_t d = 0; d < index.dim(); ++d) {
    selection.table_strides.push_back(d == dim ? 0 : stride_at(table, d));
  }
  selection.lists.push_back(
      {index, {dim, size_at(table, dim), negatives}, stride_at(table, dim), index.dim()});
  return selection;
}

Selection slices(const Tensor& table, const Index& index, at::IntArrayRef shape, Bounds bounds) {
  bounds.size = size_at(table, bounds.dim);
  Selection selection{.table = table};
  selection.keep(0, bounds.dim);
  selection.add_indexed_axes(shape);
  selection.lists.push_back({index, bounds, stride_at(table, bounds.dim), selection.rank()});
  selection.keep(bounds.dim + 1, table.dim());
  return selection;
}

Selection slices(const Tensor& table, int64_t dim, const Index& index, Negatives negatives) {
  return slices(table, index, index.numel(),
                {.dim = at::maybe_wrap_dim(dim, table.dim()), .negatives = negatives});
}

Selection flat(CheckedCall& call, const Tensor& table, const Index& index, Negatives negatives) {
  Selection selection{.table = table};
  selection.add_indexed_axes(index.sizes());
  add_flat_list(call, selection, 0, table.dim(),
                {index, {0, table.numel(), negatives, Role::kFlatIndex}, 0, index.dim()});
  return selection;
}

void unshare_lists(Call& call, Selection& selection) {
  for (Selection::List& list : selection.lists) {
    if (may_overlap(call.outputs[0], list.index))
      list.index = list.index.as(snapshot(call, list.index));
  }
}

void add_flat_list(CheckedCall& call, Selection& selection, int64_t first, int64_t last,
                   Selection::List list) {
  const Tensor& table = selection.table;
  const std::optional<int64_t> stride = even_stride(table, first, last);
  if (stride.has_value() || call.device.is_cpu() || call.prefers_stock() ||
      list.index.numel() == 0) {
    list.step = stride.value_or(0);
    selection.lists.push_back(std::move(list));
    return;
  }

  IndexCheck check(table);
  check.add(Index(list.index.contiguous()), list.bounds, list.trusted);
  const kernels::FaultSlot slot = arrange_check(call, check, FirstWrite::kScratch).first_kernel;
  const Tensor offsets = call.device.allocate(list.index.sizes(), at::kLong);
  kernels::indexing::UnflattenPlan plan{check.lists()[0], offsets.mutable_data_ptr<int64_t>()};
  int64_t span = 1;
  for (int64_t d = last - 1; d >= first; --d) {
    if (table.size(d) == 1) continue;
    plan.sizes[plan.rank] = kernels::FastDivisor(table.size(d));
    plan.strides[plan.rank++] = table.stride(d);
    span += (table.size(d) - 1) * table.stride(d);
  }
  call.device.launch(plan, slot, call.device.limits());
  selection.lists.push_back({Index(offsets), {.size = span}, 1, list.end_axis, /*trusted=*/true});
  if (!list.trusted) selection.unflattened = std::move(list);
}

}  // namespace surefoot::backend
