// Whether Surefoot is on, and in which mode.
#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>

#include <atomic>
#include <optional>
#include <string_view>

#include "surefoot/surefoot.h"

namespace surefoot::backend {

// With kKey it marks a deferred guard, and alone a guard that is off. It is a key because the
// autograd engine carries keys to its threads.
inline constexpr c10::DispatchKey kDeferredKey = c10::DispatchKey::AutocastHPU;

// The values are shared with the Python package.
enum class Setting : uint8_t { kOff = 0, kStrict = 1, kDeferred = 2 };

extern std::atomic<Setting> process_setting;

// Whether this thread is inside a stock kernel that one of our bodies chose. The ops that such a
// kernel calls go to stock too, since their arguments have been checked.
inline thread_local bool is_inside_stock = false;

// Empty outside every guard.
inline std::optional<Setting> thread_setting() {
  // Only inclusion counts: every autocast key is in the excluded set by default.
  const c10::DispatchKeySet included = c10::impl::tls_local_dispatch_key_set().included_;
  // has() would build these sets at run time, on every call of every op.
  constexpr c10::DispatchKeySet kOn(kKey);
  constexpr c10::DispatchKeySet kDeferred(kDeferredKey);
  const bool is_deferred = included.has_all(kDeferred);
  if (included.has_all(kOn)) return is_deferred ? Setting::kDeferred : Setting::kStrict;
  return is_deferred ? std::optional(Setting::kOff) : std::nullopt;
}

inline Setting current_setting() {
  return thread_setting().value_or(process_setting.load(std::memory_order_relaxed));
}

// Sets this thread's keys and returns the setting that they held, or -1 for none. The Python guard
// calls it directly: an op would not do, because dispatch modes restore the keys when an op
// returns.
extern "C" SUREFOOT_API int surefoot_swap_thread_setting(int value);

Mode parse_mode(std::string_view name);

}  // namespace surefoot::backend
