// Reads the calling thread's Python stack, if it has one.
#pragma once

#include <c10/util/SmallVector.h>

#include <string>
#include <string_view>
#include <vector>

namespace surefoot::backend {

// Holds no Python object, and for a usual path no memory from the heap.
struct SourceLine {
  c10::SmallVector<char, 224> path;  // empty if the line is unknown
  int number = 0;

  std::string_view file() const { return {path.data(), path.size()}; }
};

struct UserLines {
  SourceLine innermost;  // of the frames outside the libraries
  SourceLine own;        // if that one is in an installed package: the innermost that is not
};

// Unless SUREFOOT_CALL_SITES is 0.
bool wants_call_sites();

// `innermost` is sought, unless it is given. Takes the GIL, so never call it under a lock. The
// lines are unknown in a thread that Python does not run, and if they are not wanted.
UserLines user_lines(const SourceLine& innermost = {});

// Whether a caller is in one of the `careless_files`. Takes the GIL too.
bool would_mishandle_error();

struct KnownFiles {
  std::vector<std::string> library_folders;  // whose frames are passed over
  std::string standard_library;              // whose frames are not the user's own
  // The endings of those whose code would swallow an error, or take it for its own.
  std::vector<std::string> careless_files;
};

// The Python package sets these once, when it is imported.
KnownFiles& known_files();

}  // namespace surefoot::backend
