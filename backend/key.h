// Whether Surefoot is on, and in which mode.
#pragma once

#include <c10/core/impl/LocalDispatchKeySet.h>

#include <atomic>
#include <string_view>

#include "surefoot/surefoot.h"

namespace surefoot::backend {

// Holds a guard's mode. It is a key because the autograd engine carries keys to its threads.
inline constexpr c10::DispatchKey kDeferredKey = c10::DispatchKey::AutocastHPU;

// The values are shared with python/surefoot/_switch.py.
enum class Setting : uint8_t { kOff = 0, kStrict = 1, kDeferred = 2 };

extern std::atomic<Setting> process_setting;

inline Setting thread_setting() {
  // Only inclusion counts: every autocast key is in the excluded set by default.
  const c10::DispatchKeySet included = c10::impl::tls_local_dispatch_key_set().included_;
  if (!included.has(kKey)) return Setting::kOff;
  return included.has(kDeferredKey) ? Setting::kDeferred : Setting::kStrict;
}

inline Setting current_setting() {
  const Setting setting = thread_setting();
  return setting != Setting::kOff ? setting : process_setting.load(std::memory_order_relaxed);
}

Mode parse_mode(std::string_view name);

}  // namespace surefoot::backend
