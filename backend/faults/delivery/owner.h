// Who answers for a check.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

namespace surefoot::backend {

struct Owner {
  // In a backward pass, the thread that built the graph, and not the autograd engine's.
  static Owner of_this_call();

  uint64_t thread = 0;
  uint64_t task = 0;  // a coroutine that a guard decorates, or 0

  // A task also answers for what its thread started outside any task, such as a backward pass.
  bool answers_for(const Owner& other) const {
    return other.thread == thread && (other.task == 0 || other.task == task);
  }

  bool operator==(const Owner&) const = default;
};

using OwnerFilter = std::function<bool(const Owner&)>;

// Where in its owner's work a check was started.
struct Origin {
  // `is_recorded`: whether autograd has made a node for the call.
  static Origin of_this_call(bool is_recorded);

  Owner owner;
  // The sequence number of the first autograd node that could hold the call's result. A call in a
  // backward pass has none.
  std::optional<uint64_t> first_node;
};

bool in_backward_pass();

}  // namespace surefoot::backend
