#include "backend/lowering/lowered_selection.h"

#include <c10/util/strides.h>

#include <algorithm>
#include <vector>

#include "backend/check/checked_copy.h"

namespace surefoot::backend {
namespace {

// Only the side that a kernel writes through is asked for mutably.
std::byte* address_of(const Tensor& tensor, bool is_written) {
  if (!tensor.defined()) return nullptr;
  return is_written ? mutable_bytes_of(tensor) : const_cast<std::byte*>(bytes_of(tensor));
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

LoweredSelection::LoweredSelection(const Call& call, const Selection& selection,
                                   const DirectOperand& direct, Writes writes)
    : tuning_(call.device.tuning()),
      writes_(writes),
      check_(selection.table),
      plannable_(selection.lists.size() <= kernels::kMaxIndexLists) {
  if (!plannable_) return;
  const int64_t element = selection.table.element_size();
  space_.element_bytes = static_cast<int>(element);
  space_.table = address_of(selection.table, writes == Writes::kTable);
  space_.direct = address_of(direct.tensor, writes == Writes::kDirect);
  const Tensor& source = writes == Writes::kTable ? direct.tensor : selection.table;
  if (source.defined()) source_ = storage_of(source);

  c10::SmallVector<Tensor, kUsualLists> indices;
  for (const Selection::List& list : selection.lists) {
    space_.steps[indices.size()] = list.bounds.size > 1 ? list.step * element : 0;
    indices.push_back(check_.add(list.index, list.bounds, list.trusted));
  }
  space_.lists = check_.lists();

  const int64_t first_direct_axis = selection.rank() - static_cast<int64_t>(direct.strides.size());
  for (int64_t d = 0; d < selection.rank() && !selection.is_empty(); ++d) {
    indexing::Axis axis{selection.sizes[d], 0, selection.table_strides[d] * element, {}};
    if (d >= first_direct_axis) axis.direct = direct.strides[d - first_direct_axis] * element;
    for (size_t k = 0; k < indices.size(); ++k) {
      axis.index[k] = broadcast_stride(indices[k], d, selection.lists[k].end_axis);
    }
    space_.add(axis);
  }
}

std::optional<indexing::MovePlan> LoweredSelection::plan_move(const kernels::Pattern& constant) {
  using indexing::MoveDirection;
  if (!plannable_) return std::nullopt;
  const auto direction = writes_ == Writes::kTable ? MoveDirection::kWrite : MoveDirection::kRead;
  return indexing::plan_move(space_, direction, source_, constant, tuning_);
}

void check_for_stock(CheckedCall& call, const Selection& selection) {
  call.subject = Subject::of(selection.table);
  const auto& flat = selection.unflattened;
  for (const Selection::List& list : flat ? std::span(&*flat, 1) : std::span(selection.lists)) {
    if (!list.trusted) check(call, list.index, list.bounds);
  }
}

void leave_to_stock(CheckedCall& call, const Selection& selection) {
  check_for_stock(call, selection);
  call.leave_to_stock();
}

bool needs_no_kernel(CheckedCall& call, const Selection& selection, Writes writes) {
  if (call.device.is_cpu()) call.leave_to_stock();
  const auto has_entries = [](const Selection::List& list) { return list.index.numel() != 0; };
  const auto has_no_room = [](const Selection::List& list) { return list.bounds.size == 0; };
  const bool cannot_pass = std::ranges::any_of(selection.lists, has_no_room) &&
                           std::ranges::all_of(selection.lists, has_entries);
  // Stock knows that from the shapes, and raises at the call, where a program may catch it.
  if (cannot_pass) call.always_wait();
  if (selection.is_empty()) {  // stock does not look at indices that select nothing
    if (cannot_pass) check_for_stock(call, selection);
    return true;
  }
  if (!call.device.is_cpu() && !call.prefers_stock()) return false;
  if (call.device.is_cpu() && writes == Writes::kDirect &&
      call.outputs.form() == Form::kFunctional) {
    for (const Selection::List& list : selection.lists) {  // there may be more than one check holds
      IndexCheck check(selection.table);
      check.add(list.index, list.bounds);
      call.check_if_stock_fails(std::move(check));
    }
  } else {
    leave_to_stock(call, selection);
  }
  return true;
}

}  // namespace surefoot::backend
