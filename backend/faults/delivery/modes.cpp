// The functions of surefoot.h that switch modes, and so wait for what is pending.

#include <c10/util/CallOnce.h>

#include <exception>

#include "backend/core/kernel_choice.h"
#include "backend/core/key.h"
#include "backend/faults/delivery/delivery.h"

namespace surefoot {
namespace {

using backend::Setting;

Setting setting_of(Mode mode) {
  if (mode == Mode::kOff) return Setting::kOff;
  return mode == Mode::kStrict ? Setting::kStrict : Setting::kDeferred;
}

// Returns the outer setting.
int enter_guard(Mode mode) {
  static c10::once_flag is_first;
  c10::call_once(is_first, backend::choose_stock_from_environment);
  return backend::surefoot_swap_thread_setting(static_cast<int>(setting_of(mode)));
}

}  // namespace

Guard::Guard(Mode mode)
    : outer_setting_(enter_guard(mode)),
      exceptions_at_entry_(std::uncaught_exceptions()),
      mode_(mode) {}

Guard::~Guard() noexcept(false) {
  backend::surefoot_swap_thread_setting(outer_setting_);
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
