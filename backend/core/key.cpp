#include "backend/core/key.h"

#include <c10/util/CallOnce.h>
#include <c10/util/Exception.h>

#include <cctype>
#include <exception>

#include "backend/core/kernel_choice.h"
#include "backend/faults/delivery/delivery.h"

namespace surefoot {
namespace backend {

std::atomic<Setting> process_setting{Setting::kOff};

Mode parse_mode(std::string_view name) {
  std::string word;
  for (const unsigned char each : name) {
    if (std::isspace(each) == 0) word += static_cast<char>(std::tolower(each));
  }
  TORCH_CHECK_VALUE(word == "strict" || word == "deferred",
                    "Surefoot's mode must be 'strict' or 'deferred', not '", name, "'");
  return word == "strict" ? Mode::kStrict : Mode::kDeferred;
}

}  // namespace backend

using backend::Setting;

// Sets this thread's keys and returns the setting that they held, or -1 for none. The Python guard
// calls it directly: an op would not do, because dispatch modes restore the keys when an op
// returns.
extern "C" SUREFOOT_API int surefoot_swap_thread_setting(int value) {
  const std::optional<Setting> outer = backend::thread_setting();
  const auto is = [value](Setting setting) { return value == static_cast<int>(setting); };
  c10::impl::tls_set_dispatch_key_included(kKey, is(Setting::kStrict) || is(Setting::kDeferred));
  c10::impl::tls_set_dispatch_key_included(backend::kDeferredKey,
                                           is(Setting::kOff) || is(Setting::kDeferred));
  return outer ? static_cast<int>(*outer) : -1;
}

// For the guard on compiled code, which asks at each call.
extern "C" SUREFOOT_API int surefoot_current_setting() {
  return static_cast<int>(backend::current_setting());
}

namespace {

Setting setting_of(Mode mode) {
  if (mode == Mode::kOff) return Setting::kOff;
  return mode == Mode::kStrict ? Setting::kStrict : Setting::kDeferred;
}

// Returns the outer setting.
int enter_guard(Mode mode) {
  static c10::once_flag is_first;
  c10::call_once(is_first, backend::choose_stock_from_environment);
  return surefoot_swap_thread_setting(static_cast<int>(setting_of(mode)));
}

}  // namespace

Guard::Guard(Mode mode)
    : outer_setting_(enter_guard(mode)),
      exceptions_at_entry_(std::uncaught_exceptions()),
      mode_(mode) {}

Guard::~Guard() noexcept(false) {
  surefoot_swap_thread_setting(outer_setting_);
  if (mode_ == Mode::kDeferred && std::uncaught_exceptions() == exceptions_at_entry_) {
    backend::wait_for_checks(backend::Whose::kOwn);
  }
}

void enable(Mode mode) {
  backend::choose_stock_from_environment();
  backend::process_setting = setting_of(mode);
}

void disable() {
  backend::process_setting = Setting::kOff;
  backend::wait_for_checks(backend::Whose::kOwn);
}

void check() { backend::wait_for_checks(backend::Whose::kAll); }

}  // namespace surefoot
