// Where in the user's program a call was made.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace torch {
struct CapturedTraceback;
}

namespace surefoot::backend {

struct SourceLine {
  std::string file;
  int64_t number = 0;
};

class CallSite {
 public:
  // Takes the GIL, so never call it under a lock. Holds no line if SUREFOOT_CALL_SITES is 0.
  static CallSite here();

  // The innermost Python frame outside the libraries. Takes the GIL too.
  std::optional<SourceLine> line() const;

  // "called at matcher.py:112", "in the backward pass (IndexBackward0)", or empty.
  std::string describe() const;

 private:
  std::shared_ptr<torch::CapturedTraceback> frames_;
  std::string backward_node_;
};

// Frames under these folders are never a call site. Set once, when the Python package is imported.
void set_library_folders(std::vector<std::string> folders);

bool in_backward_pass();

// The thread that answers for the current call. In a backward pass, that is the one that built the
// graph, not the autograd engine's.
uint64_t responsible_thread();

}  // namespace surefoot::backend
