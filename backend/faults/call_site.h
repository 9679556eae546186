// Where in the user's program a call was made.
#pragma once

#include <cstdint>
#include <string>

#include "backend/faults/python_frames.h"

namespace surefoot::backend {

class CallSite {
 public:
  // Takes the GIL, so never call it under a lock.
  static CallSite here();

  // "called at matcher.py:112", "in the backward pass (IndexBackward0)", or empty.
  std::string describe() const;

 private:
  SourceLine line_;
  std::string backward_node_;
};

bool in_backward_pass();

// The thread that answers for the current call. In a backward pass, that is the one that built the
// graph, not the autograd engine's.
uint64_t responsible_thread();

}  // namespace surefoot::backend
