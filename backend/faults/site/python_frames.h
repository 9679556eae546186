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

// The innermost frame outside the libraries. Takes the GIL, so never call it under a lock. Unknown
// in a thread that Python does not run, and if SUREFOOT_CALL_SITES is 0.
SourceLine user_line();

struct UserLines {
  SourceLine innermost;  // as user_line()
  SourceLine own;        // if that one is in an installed package: the innermost that is not
};

// `innermost` is sought, unless it is given.
UserLines user_lines(const SourceLine* innermost = nullptr);

// Whether a caller is Python's logging or a trial of `surefoot compare`, which swallow errors, or
// the compiler, which reports them as its own failure. Takes the GIL too.
bool would_mishandle_error();

// Frames under `folders` are passed over, and those of the standard library are not the user's own.
// Set once, when the Python package is imported.
void set_library_folders(std::vector<std::string> folders, std::string standard_library);

}  // namespace surefoot::backend
