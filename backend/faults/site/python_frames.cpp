// torch::CapturedTraceback would do, but it allocates, and walks the whole stack on every call. A
// deferred call needs one frame, which is near the top, or two.

#include "backend/faults/site/python_frames.h"

#include <strings.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <sstream>

#include "backend/faults/site/python_api.h"

namespace surefoot::backend {
namespace {

std::vector<std::string>& library_folders() {
  static auto* folders = new std::vector<std::string>;  // outlives the exit hooks
  return *folders;
}

std::string& standard_library_folder() {
  static auto* folder = new std::string;
  return *folder;
}

bool is_installed_file(std::string_view file) {
  const std::string& standard = standard_library_folder();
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
  if (library_folders().empty()) return file.find("-packages/torch/") != std::string_view::npos;
  return std::ranges::any_of(library_folders(),
                             [&](const std::string& folder) { return file.starts_with(folder); });
}

bool are_call_sites_wanted() {
  const char* value = std::getenv("SUREFOOT_CALL_SITES");
  std::string word;
  std::istringstream(value != nullptr ? value : "") >> word;
  return std::ranges::none_of(std::array{"0", "off", "false", "no"},
                              [&](const char* no) { return strcasecmp(word.c_str(), no) == 0; });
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

// Calls `is_sought(frame, file)` from the innermost frame outwards, until it returns true.
template <class IsSought>
bool find_frame(IsSought is_sought) {
  if (!is_python_thread()) return false;
  const Gil gil;
  PythonReference frame(PyEval_GetFrame());
  Py_IncRef(frame.get());  // that one was borrowed
  for (; frame != nullptr; frame.reset(PyFrame_GetBack(frame.get()))) {
    if (is_sought(frame.get(), file_of(frame.get()))) return true;
  }
  return false;
}

// Calls `is_sought(file, read_into)` for the frames outside the libraries.
template <class IsSought>
void find_user_frame(IsSought is_sought) {
  static const bool is_wanted = are_call_sites_wanted();
  if (!is_wanted) return;
  find_frame([&](PyObject* frame, std::string_view file) {
    return !is_library_file(file) && is_sought(file, [&](SourceLine& line) {
      line.path.assign(file.begin(), file.end());
      line.number = PyFrame_GetLineNumber(frame);
    });
  });
}

}  // namespace

SourceLine user_line() {
  SourceLine line;
  find_user_frame([&](std::string_view /*file*/, auto read_into) {
    read_into(line);
    return true;
  });
  return line;
}

UserLines user_lines(const SourceLine* innermost) {
  UserLines lines;
  if (innermost != nullptr) {
    lines.innermost = *innermost;
    if (!is_installed_file(innermost->file())) return lines;
  }
  find_user_frame([&](std::string_view file, auto read_into) {
    const bool is_own = !is_installed_file(file);
    if (lines.innermost.path.empty()) {
      read_into(lines.innermost);
    } else if (is_own) {
      read_into(lines.own);
    }
    return is_own;
  });
  return lines;
}

bool would_mishandle_error() {
  constexpr std::array kFiles{
      "/logging/__init__.py", "/torch/_dynamo/convert_frame.py", "/torch/_inductor/compile_fx.py",
      "/torch/_inductor/runtime/triton_heuristics.py", "/surefoot/_compare/trial.py"};
  return find_frame([&](PyObject* /*frame*/, std::string_view file) {
    return std::ranges::any_of(kFiles, [&](const char* known) { return file.ends_with(known); });
  });
}

void set_library_folders(std::vector<std::string> folders, std::string standard_library) {
  library_folders() = std::move(folders);
  standard_library_folder() = std::move(standard_library);
}

}  // namespace surefoot::backend
