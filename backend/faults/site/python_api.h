// The little of Python's C API that the library uses.
#pragma once

#include <c10/util/python_stub.h>
#include <sys/types.h>

#include <memory>

// The library does not link Python, so these are weak, and null in a process without it. None has
// changed since Python 3.9, but for PyFrame_GetVar, which came with 3.12.
extern "C" {
[[gnu::weak]] int Py_IsInitialized();
[[gnu::weak]] void Py_IncRef(PyObject*);
[[gnu::weak]] void Py_DecRef(PyObject*);
[[gnu::weak]] void* PyCapsule_GetPointer(PyObject*, const char*);
[[gnu::weak]] PyObject* PyCapsule_New(void*, const char*, void (*)(PyObject*));
[[gnu::weak]] int PyDict_SetItemString(PyObject*, const char*, PyObject*);
[[gnu::weak]] void PyErr_Clear();
[[gnu::weak]] PyObject* PyEval_GetFrame();
[[gnu::weak]] PyObject* PyFrame_GetBack(PyObject*);
[[gnu::weak]] PyObject* PyFrame_GetCode(PyObject*);
[[gnu::weak]] int PyFrame_GetLineNumber(PyObject*);
[[gnu::weak]] PyObject* PyFrame_GetVar(PyObject*, PyObject*);
[[gnu::weak]] int PyGILState_Ensure();
[[gnu::weak]] void* PyGILState_GetThisThreadState();
[[gnu::weak]] void PyGILState_Release(int);
[[gnu::weak]] PyObject* PyObject_CallNoArgs(PyObject*);
[[gnu::weak]] PyObject* PyObject_GetAttr(PyObject*, PyObject*);
[[gnu::weak]] PyObject* PyObject_GetItem(PyObject*, PyObject*);
[[gnu::weak]] PyObject* PyThreadState_GetDict();
[[gnu::weak]] const char* PyUnicode_AsUTF8AndSize(PyObject*, ssize_t*);
[[gnu::weak]] PyObject* PyUnicode_InternFromString(const char*);
[[gnu::weak]] PyObject* PyWeakref_NewRef(PyObject*, PyObject*);
}

namespace surefoot::backend {

struct DropReference {
  void operator()(PyObject* object) const { Py_DecRef(object); }
};

using PythonReference = std::unique_ptr<PyObject, DropReference>;

inline bool is_python_thread() {
  return Py_IsInitialized != nullptr && Py_IsInitialized() != 0 &&
         PyGILState_GetThisThreadState() != nullptr;
}

// Only in a Python thread, and never under a lock.
class Gil {
 public:
  Gil() : state_(PyGILState_Ensure()) {}
  Gil(const Gil&) = delete;
  Gil& operator=(const Gil&) = delete;
  ~Gil() { PyGILState_Release(state_); }

 private:
  int state_;
};

// Calls `is_sought(frame)` from the innermost frame outwards, until it returns true. Takes the GIL.
template <class IsSought>
bool find_frame(IsSought is_sought) {
  if (!is_python_thread()) return false;
  const Gil gil;
  PythonReference frame(PyEval_GetFrame());
  Py_IncRef(frame.get());  // that one was borrowed
  for (; frame != nullptr; frame.reset(PyFrame_GetBack(frame.get()))) {
    if (is_sought(frame.get())) return true;
  }
  return false;
}

}  // namespace surefoot::backend
