// One overload that Surefoot serves: its name for messages, and its counters for stats().
#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

namespace surefoot::backend {

// Has static storage, and lists itself when it is constructed.
struct Op {
  explicit Op(const char* name, std::string_view overload = "");

  const char* name;  // "aten::index"
  std::string_view overload;
  std::atomic<int64_t> ours{0};
  std::atomic<int64_t> stock{0};
  const Op* next = nullptr;
};

}  // namespace surefoot::backend
