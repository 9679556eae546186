#include "backend/preconditions/chosen_stock.h"

#include <algorithm>

#include "backend/check/checked_copy.h"

namespace surefoot::backend::checked {

bool leave_to_stock_with_copies(Call& call, const Selection& selection) {
  const auto can_mend = [](const Selection::List& list) {
    return !list.trusted && is_integer_index(list.index) && !list.bounds.ignored &&
           list.bounds.size > 0;
  };
  if (call.outputs.form() != Form::kFunctional || waits(call, Raises::kLate) ||
      !std::ranges::all_of(selection.lists, can_mend)) {
    return false;
  }
  Sanitizer sanitizer(call, selection.table, Raises::kLate);
  for (const Selection::List& list : selection.lists) {
    call.safe_copies.push_back({list.index, sanitizer.indices(list.index, list.bounds)});
  }
  call.leave_to_stock();
  return true;
}

}  // namespace surefoot::backend::checked
