// torch::CapturedTraceback would do, but it allocates, and walks the whole stack on every call. A
// deferred call needs one frame, which is near the top, or two.

#include "backend/faults/site/python_frames.h"

#include <algorithm>
#include <cstdlib>

#include "backend/core/words.h"
#include "backend/faults/site/python_api.h"

namespace surefoot::backend {
namespace {

bool is_installed_file(std::string_view file) {
  const std::string& standard = known_files().standard_library;
  return file.find("-packages/") != file.npos || file.starts_with("<frozen ") ||
         (!standard.empty() && file.starts_with(standard));
}

// The code of an FX graph, or Inductor's, which it keeps as ab/cab….py under a hash of 52 letters.
bool is_generated_file(std::string_view file) {
  constexpr size_t kTail = std::string_view("/ab/.py").size() + 52;
  if (file.starts_with("<eval_with_key>")) return true;
  if (file.size() < kTail) return false;
  const std::string_view tail = file.substr(file.size() - kTail);
  return tail[0] == '/' && tail.substr(3, 2) == "/c" && tail.substr(1, 2) == tail.substr(5, 2) &&
         tail.rfind('/') == 3;
}

bool is_library_file(std::string_view file) {
  if (is_generated_file(file)) return true;
  // Without the package nobody has named torch's folder, so go by where installers put it.
  const std::vector<std::string>& folders = known_files().library_folders;
  if (folders.empty()) return file.find("-packages/torch/") != std::string_view::npos;
  return std::ranges::any_of(folders,
                             [&](const std::string& folder) { return file.starts_with(folder); });
}

// Valid for as long as the frame is.
std::string_view file_of(PyObject* frame) {
  static PyObject* const attribute = PyUnicode_InternFromString("co_filename");
  const PythonReference code(PyFrame_GetCode(frame));
  const PythonReference name(PyObject_GetAttr(code.get(), attribute));
  ssize_t size = 0;
  if (const char* text = name ? PyUnicode_AsUTF8AndSize(name.get(), &size) : nullptr) {
    return {text, static_cast<size_t>(size)};
  }
  PyErr_Clear();
  return "<a file whose name is not UTF-8>";
}

}  // namespace

bool wants_call_sites() {
  static const bool is_wanted = !is_switched_off(std::getenv("SUREFOOT_CALL_SITES"));
  return is_wanted;
}

UserLines user_lines(const SourceLine& innermost) {
  UserLines lines{innermost};
  if (!wants_call_sites() || (!innermost.path.empty() && !is_installed_file(innermost.file())))
    return lines;
  find_frame([&](PyObject* frame) {
    const std::string_view file = file_of(frame);
    if (is_library_file(file)) return false;
    const bool is_own = !is_installed_file(file);
    if (lines.innermost.path.empty() || is_own) {
      SourceLine& line = lines.innermost.path.empty() ? lines.innermost : lines.own;
      line.path.assign(file.begin(), file.end());
      line.number = PyFrame_GetLineNumber(frame);
    }
    return is_own;
  });
  return lines;
}

bool would_mishandle_error() {
  return find_frame([&](PyObject* frame) {
    const std::string_view file = file_of(frame);
    return std::ranges::any_of(known_files().careless_files,
                               [&](const std::string& known) { return file.ends_with(known); });
  });
}

KnownFiles& known_files() {
  static auto* files = new KnownFiles;  // outlives the exit hooks
  return *files;
}

}  // namespace surefoot::backend
