#include "backend/core/key.h"

#include <c10/util/Exception.h>

#include "backend/core/words.h"

namespace surefoot::backend {

std::atomic<Setting> process_setting{Setting::kOff};

Mode parse_mode(std::string_view name) {
  const std::string word = letters_of(name);
  TORCH_CHECK_VALUE(word == "strict" || word == "deferred",
                    "Surefoot's mode must be 'strict' or 'deferred', not '", name, "'");
  return word == "strict" ? Mode::kStrict : Mode::kDeferred;
}

extern "C" SUREFOOT_API int surefoot_swap_thread_setting(int value) {
  const std::optional<Setting> outer = thread_setting();
  const auto is = [value](Setting setting) { return value == static_cast<int>(setting); };
  c10::impl::tls_set_dispatch_key_included(kKey, is(Setting::kStrict) || is(Setting::kDeferred));
  c10::impl::tls_set_dispatch_key_included(kDeferredKey,
                                           is(Setting::kOff) || is(Setting::kDeferred));
  return outer ? static_cast<int>(*outer) : -1;
}

// For the guard on compiled code, which asks at each call.
extern "C" SUREFOOT_API int surefoot_current_setting() {
  return static_cast<int>(current_setting());
}

}  // namespace surefoot::backend
