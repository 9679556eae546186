#include "backend/preconditions/waiting.h"

#include <strings.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <string>

#include "backend/core/key.h"

namespace surefoot::backend::checked {
namespace {

bool defer_all_in_environment() {
  const char* value = std::getenv("SUREFOOT_DEFER_ALL");
  std::string word = value != nullptr ? value : "";
  word.erase(0, word.find_first_not_of(" \t\r\n"));
  word.erase(word.find_last_not_of(" \t\r\n") + 1);
  const auto is_word = [&](const char* known) { return strcasecmp(word.c_str(), known) == 0; };
  if (std::ranges::any_of(std::array{"1", "on", "true", "yes"}, is_word)) return true;
  TORCH_CHECK_VALUE(std::ranges::any_of(std::array{"", "0", "off", "false", "no"}, is_word),
                    "SUREFOOT_DEFER_ALL is '", word,
                    "', but must be one of: 1, 0, on, off, true, false, yes, no");
  return false;
}

std::atomic<bool>& defer_all() {
  static std::atomic<bool> is_set{defer_all_in_environment()};
  return is_set;
}

}  // namespace

bool waits(const Call& call, Raises raises) {
  if (call.device.is_cpu()) return true;
  if (is_capturing(call.device.stream())) return false;
  if (current_setting() != Setting::kDeferred || raises == Raises::kAlwaysAtTheCall) return true;
  return raises == Raises::kAtTheCall && !defer_all().load(std::memory_order_relaxed);
}

bool swap_defer_all(bool on) { return defer_all().exchange(on); }

}  // namespace surefoot::backend::checked
