#include "backend/core/call.h"

namespace surefoot::backend {

bool Call::may_honour_choice() const {
  if (device.is_cpu() || op_.group == nullptr || !is_on_stock(*op_.group)) return false;
  // A capture cannot wait for a check, and nothing else would keep a bad index from stock's kernel.
  return std::string_view(op_.group->family) != "indexing" || !is_capturing(device.stream());
}

void Call::use_safe_copy(Index& index) {
  if (safe_copies.empty() || !safe_copies.front().index.is_same(index)) return;
  index = Index(std::move(safe_copies.front().copy));
  safe_copies.erase(safe_copies.begin());
}

void Call::use_safe_copy(Indices& indices) {
  for (Index& index : indices) use_safe_copy(index);
}

}  // namespace surefoot::backend
