// Who answers for a check.
#pragma once

#include <cstdint>
#include <functional>

namespace surefoot::backend {

inline constexpr int kNoPass = -1;

struct Owner {
  // In a backward pass, the thread that built the graph, and not the autograd engine's.
  static Owner of_this_call();

  uint64_t thread = 0;
  uint64_t task = 0;   // a coroutine that a guard decorates, or 0
  int pass = kNoPass;  // a strict backward pass, which waits for its checks once, at its end

  // A task also answers for what its thread started outside any task, such as a backward pass.
  bool answers_for(const Owner& other) const {
    return other.thread == thread && (other.task == 0 || other.task == task);
  }

  bool operator==(const Owner&) const = default;
};

using OwnerFilter = std::function<bool(const Owner&)>;

bool in_backward_pass();

}  // namespace surefoot::backend
