// One overload that Surefoot serves: its name for messages, and its counters for stats().
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "backend/core/kernel_choice.h"
#include "surefoot/surefoot.h"

namespace surefoot::backend {

// Has static storage, and lists itself when it is constructed.
struct Op {
  explicit Op(const char* name, std::string_view overload = "");

  static Op* newest();

  const char* name;  // "aten::index"
  std::string_view overload;
  const OpGroup* group;  // null if there is no choice of kernels
  std::atomic<int64_t> ours{0};
  std::atomic<int64_t> stock{0};
  Op* next = nullptr;
};

// With `reset`, each count goes to 0 as it is read, so no thread's call is lost.
std::map<std::string, OpStats> read_stats(bool reset);

}  // namespace surefoot::backend
