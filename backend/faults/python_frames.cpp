// torch::CapturedTraceback would do, but it allocates, and walks the whole stack on every call. A
// deferred call needs one frame, which is near the top.

#include "backend/faults/python_frames.h"

#include <c10/util/python_stub.h>
#include <sys/types.h>

#include <algorithm>
#include <cstdlib>
#include <memory>

// The library does not link Python, so these are weak, and null in a process without it. None has
// changed since Python 3.9.
extern "C" {
[[gnu::weak]] int Py_IsInitialized();
[[gnu::weak]] void Py_IncRef(PyObject*);
[[gnu::weak]] void Py_DecRef(PyObject*);
[[gnu::weak]] void PyErr_Clear();
[[gnu::weak]] PyObject* PyEval_GetFrame();
[[gnu::weak]] PyObject* PyFrame_GetBack(PyObject*);
[[gnu::weak]] PyObject* PyFrame_GetCode(PyObject*);
[[gnu::weak]] int PyFrame_GetLineNumber(PyObject*);
[[gnu::weak]] int PyGILState_Ensure();
[[gnu::weak]] void* PyGILState_GetThisThreadState();
[[gnu::weak]] void PyGILState_Release(int);
[[gnu::weak]] PyObject* PyObject_GetAttr(PyObject*, PyObject*);
[[gnu::weak]] const char* PyUnicode_AsUTF8AndSize(PyObject*, ssize_t*);
[[gnu::weak]] PyObject* PyUnicode_InternFromString(const char*);
}

namespace surefoot::backend {
namespace {

using Reference = std::unique_ptr<PyObject, decltype([](PyObject* object) { Py_DecRef(object); })>;

std::vector<std::string>& library_folders() {
  static auto* folders = new std::vector<std::string>;  // outlives the exit hooks
  return *folders;
}

bool is_library_file(std::string_view file) {
  // Without the package nobody has named torch's folder, so go by where installers put it.
  if (library_folders().empty()) return file.find("-packages/torch/") != std::string_view::npos;
  return std::ranges::any_of(library_folders(),
                             [&](const std::string& folder) { return file.starts_with(folder); });
}

bool can_read_frames() {
  static const bool is_wanted = [] {
    const char* value = std::getenv("SUREFOOT_CALL_SITES");
    return value == nullptr || std::string_view(value) != "0";
  }();
  return is_wanted && Py_IsInitialized != nullptr && Py_IsInitialized() != 0 &&
         PyGILState_GetThisThreadState() != nullptr;
}

// Valid for as long as the frame is.
std::string_view file_of(PyObject* frame) {
  static PyObject* const attribute = PyUnicode_InternFromString("co_filename");
  const Reference code(PyFrame_GetCode(frame));
  const Reference name(PyObject_GetAttr(code.get(), attribute));
  ssize_t size = 0;
  if (const char* text = name ? PyUnicode_AsUTF8AndSize(name.get(), &size) : nullptr) {
    return {text, static_cast<size_t>(size)};
  }
  PyErr_Clear();
  return "<a file whose name is not UTF-8>";
}

void find_user_frame(SourceLine& line) {
  Reference frame(PyEval_GetFrame());
  Py_IncRef(frame.get());  // that one was borrowed
  for (; frame != nullptr; frame.reset(PyFrame_GetBack(frame.get()))) {
    const std::string_view file = file_of(frame.get());
    if (is_library_file(file)) continue;
    line.path.assign(file.begin(), file.end());
    line.number = PyFrame_GetLineNumber(frame.get());
    return;
  }
}

}  // namespace

SourceLine user_line() {
  SourceLine line;
  if (!can_read_frames()) return line;
  const int gil = PyGILState_Ensure();
  find_user_frame(line);
  PyGILState_Release(gil);
  return line;
}

void set_library_folders(std::vector<std::string> folders) {
  library_folders() = std::move(folders);
}

}  // namespace surefoot::backend
