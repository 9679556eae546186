#include "backend/indexing/access.h"

#include <c10/util/strides.h>

#include <algorithm>
#include <vector>

#include "backend/indexing/aliasing.h"

namespace surefoot::backend {
namespace {

using kernels::Gate;

// The stride along `axis` of a tensor that broadcasts against the axes ending at `end_axis`.
int64_t broadcast_stride(const Tensor& tensor, int64_t axis, int64_t end_axis) {
  const int64_t dim = axis - (end_axis - tensor.dim());
  const bool moves = dim >= 0 && axis < end_axis && tensor.sizes()[dim] != 1;
  return moves ? tensor.strides()[dim] : 0;
}

// Only the side that a kernel writes through is asked for mutably.
std::byte* address_of(const Tensor& tensor, bool is_written) {
  return is_written ? mutable_bytes_of(tensor) : const_cast<std::byte*>(bytes_of(tensor));
}

}  // namespace

Dense::Dense(const Tensor& tensor) : tensor(tensor) {
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    strides.push_back(broadcast_stride(tensor, d, tensor.dim()));
  }
}

Dense Dense::unflattened(const Tensor& tensor, at::IntArrayRef shape) {
  Dense dense;
  dense.tensor = tensor;
  dense.strides = c10::contiguous_strides(shape);
  for (int64_t& stride : dense.strides) stride *= tensor.stride(0);
  return dense;
}

Tensor Dense::over(at::IntArrayRef sizes) const {
  std::vector<int64_t> all(sizes.size());
  std::copy_n(strides.rbegin(), std::min(strides.size(), all.size()), all.rbegin());
  return tensor.as_strided(sizes, all);
}

Access::Access(Call& call, const Selection& selection, const Dense& dense, Writes writes)
    : call_(call),
      selection_(selection),
      dense_(dense),
      check_(selection.table),
      plannable_(selection.lists.size() <= kernels::kMaxIndexLists) {
  if (!plannable_) return;
  const Tensor& written = writes == Writes::kTable ? selection.table : dense.tensor;
  if (writes == Writes::kTable && !selection.is_empty() && may_overlap(written, dense.tensor)) {
    dense_ = snapshot(call, dense.over(selection.sizes));
  }
  const int64_t element = selection.table.element_size();
  space_.element_bytes = static_cast<int>(element);
  space_.table = address_of(selection.table, writes == Writes::kTable);
  if (dense_.tensor.defined()) space_.dense = address_of(dense_.tensor, writes == Writes::kDense);

  c10::SmallVector<Tensor, kUsualLists> indices;
  for (const Selection::List& list : selection.lists) {
    space_.steps[indices.size()] = list.bounds.size > 1 ? list.step * element : 0;
    indices.push_back(may_overlap(written, list.index)
                          ? check_.add(Index(snapshot(call, list.index)), list.bounds)
                          : check_.add(list.index, list.bounds));
  }
  space_.lists = check_.lists();

  const int64_t first_dense_axis = selection.rank() - static_cast<int64_t>(dense_.strides.size());
  for (int64_t d = 0; d < selection.rank() && !selection.is_empty(); ++d) {
    kernels::Axis axis{selection.sizes[d], 0, selection.table_strides[d] * element, {}};
    if (d >= first_dense_axis) axis.dense = dense_.strides[d - first_dense_axis] * element;
    for (size_t k = 0; k < indices.size(); ++k) {
      axis.index[k] = broadcast_stride(indices[k], d, selection.lists[k].end_axis);
    }
    space_.add(axis);
  }
}

Guarded Access::guard() {
  const bool is_new = call_.form() == Form::kFunctional;
  if (selection_.verdict) return is_new ? Guarded{} : Guarded{Gate::kVerdict, *selection_.verdict};
  if (std::ranges::all_of(selection_.lists, &Selection::List::trusted)) return {};
  if (is_new) return {Gate::kNone, call_.watch(check_)};
  // An out= write starts with a copy of `self`, which needs a verdict to go by.
  if (call_.form() == Form::kOut || kernels::gate_for(check_.lists()) == Gate::kVerdict) {
    return {Gate::kVerdict, call_.check_first(check_)};
  }
  const kernels::FaultSlot fault = call_.watch(check_);
  return {fault.latch != nullptr ? Gate::kSelfCheck : Gate::kNone, fault};
}

void check_lists(Call& call, const Selection& selection) {
  for (const Selection::List& list : selection.lists) {
    if (list.trusted) continue;
    IndexCheck check(selection.table);
    check.add(list.index, list.bounds);
    call.check_first(check);
    if (call.route() == Call::Route::kStock) call.leave_to_stock();  // waits for this one too
  }
}

bool settles_without_kernels(Call& call, const Selection& selection) {
  if (call.on_cpu()) call.leave_to_stock();
  if (!selection.is_empty()) {
    if (call.on_cpu()) check_lists(call, selection);
    return call.on_cpu();
  }
  // Stock does not look at indices that select nothing, unless no index could be valid.
  const auto has_entries = [](const Selection::List& list) { return list.index.numel() != 0; };
  const auto has_no_room = [](const Selection::List& list) { return list.bounds.size == 0; };
  if (std::ranges::all_of(selection.lists, has_entries) &&
      std::ranges::any_of(selection.lists, has_no_room)) {
    check_lists(call, selection);
  }
  return true;
}

void check_and_leave_to_stock(Call& call, const Selection& selection) {
  call.leave_to_stock();
  check_lists(call, selection);
}

}  // namespace surefoot::backend
