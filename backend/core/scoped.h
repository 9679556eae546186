#pragma once

#include <c10/util/ScopeExit.h>

#include <type_traits>
#include <utility>

namespace surefoot::backend {

// `variable` has that value for as long as the result lives.
template <class T>
[[nodiscard]] auto scoped(T& variable, std::type_identity_t<T> value) {
  return c10::make_scope_exit(
      [&variable, outer = std::exchange(variable, std::move(value))] { variable = outer; });
}

}  // namespace surefoot::backend
