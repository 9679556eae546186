#include "backend/lowering/lowered_selection.h"

#include <c10/util/strides.h>

#include <algorithm>
#include <vector>

#include "backend/core/copy.h"
#include "backend/preconditions/chosen_stock.h"

namespace surefoot::backend {
namespace {

// Only the side that a kernel writes through is asked for mutably.
std::byte* address_of(const Tensor& tensor, bool is_written) {
  if (!tensor.defined()) return nullptr;
  return is_written ? mutable_bytes_of(tensor) : const_cast<std::byte*>(bytes_of(tensor));
}

// One list at a time, since a selection may have more than a kernel takes.
IndexCheck check_of(const Selection& selection, const Selection::List& list) {
  IndexCheck check(selection.table);
  check.add(list.index, list.bounds);
  return check;
}

}  // namespace

DirectOperand::DirectOperand(const Tensor& tensor) : tensor(tensor) {
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    strides.push_back(broadcast_stride(tensor, d, tensor.dim()));
  }
}

DirectOperand DirectOperand::unflattened(const Tensor& tensor, at::IntArrayRef shape) {
  DirectOperand direct;
  direct.tensor = tensor;
  direct.strides = c10::contiguous_strides(shape);
  for (int64_t& stride : direct.strides) stride *= tensor.stride(0);
  return direct;
}

Tensor DirectOperand::over(at::IntArrayRef sizes) const {
  std::vector<int64_t> all(sizes.size());
  std::copy_n(strides.rbegin(), std::min(strides.size(), all.size()), all.rbegin());
  return tensor.as_strided(sizes, all);
}

LoweredSelection::LoweredSelection(Call& call, const Selection& selection,
                                   const DirectOperand& direct, Writes writes)
    : direct_(direct),
      check_(selection.table),
      plannable_(selection.lists.size() <= kernels::kMaxIndexLists) {
  if (!plannable_) return;
  const Tensor& written = writes == Writes::kTable ? selection.table : direct.tensor;
  if (writes == Writes::kTable && !selection.is_empty() && may_overlap(written, direct.tensor)) {
    direct_ = snapshot(call, direct.over(selection.sizes));
  }
  const int64_t element = selection.table.element_size();
  space_.element_bytes = static_cast<int>(element);
  space_.table = address_of(selection.table, writes == Writes::kTable);
  space_.direct = address_of(direct_.tensor, writes == Writes::kDirect);

  c10::SmallVector<Tensor, kUsualLists> indices;
  for (const Selection::List& list : selection.lists) {
    space_.steps[indices.size()] = list.bounds.size > 1 ? list.step * element : 0;
    const bool is_shared = may_overlap(written, list.index);
    const Index index = is_shared ? Index(snapshot(call, list.index)) : list.index;
    indices.push_back(check_.add(index, list.bounds, list.trusted));
  }
  space_.lists = check_.lists();

  const int64_t first_direct_axis = selection.rank() - static_cast<int64_t>(direct_.strides.size());
  for (int64_t d = 0; d < selection.rank() && !selection.is_empty(); ++d) {
    indexing::Axis axis{selection.sizes[d], 0, selection.table_strides[d] * element, {}};
    if (d >= first_direct_axis) axis.direct = direct_.strides[d - first_direct_axis] * element;
    for (size_t k = 0; k < indices.size(); ++k) {
      axis.index[k] = broadcast_stride(indices[k], d, selection.lists[k].end_axis);
    }
    space_.add(axis);
  }
}

void check_lists(Call& call, const Selection& selection) {
  for (const Selection::List& list : selection.lists) {
    if (!list.trusted) call.checks.run_pass(check_of(selection, list));
  }
}

void leave_checks_to_stock(Call& call, const Selection& selection) {
  for (const Selection::List& list : selection.lists) {
    if (!list.trusted) call.checks.leave_unchecked(check_of(selection, list));
  }
  call.leave_to_stock();
}

bool needs_no_kernel(Call& call, const Selection& selection) {
  if (call.prefers_stock() && !selection.is_empty()) {
    const bool has_left = checked::leave_to_stock_with_copies(call, selection);
    if (!has_left) check_and_leave_to_stock(call, selection);
    return true;
  }
  if (call.device.is_cpu()) call.leave_to_stock();
  if (!selection.is_empty()) {
    if (call.device.is_cpu()) check_lists(call, selection);
    return call.device.is_cpu();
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
  call.checks.wait();  // for the kernel that made a trusted list
  for (const Selection::List& list : selection.lists) {
    if (!list.trusted) check_and_leave_to_stock(call, check_of(selection, list));
  }
  call.leave_to_stock();
}

}  // namespace surefoot::backend
