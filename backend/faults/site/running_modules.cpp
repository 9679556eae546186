#include "backend/faults/site/running_modules.h"

#include <unordered_map>
#include <vector>

#include "backend/faults/site/python_api.h"
#include "backend/faults/site/python_package.h"

namespace surefoot::backend {
namespace {

constexpr size_t kInnerModulesKept = 3;

struct SeenModule {
  PythonReference weak;
  uint64_t serial = 0;

  // Python's None if it has died.
  PythonReference get() const { return PythonReference(PyObject_CallNoArgs(weak.get())); }
};

// The GIL guards these. A new module takes over the entry of a dead one at its address.
PyObject* module_call_code = nullptr;
auto& seen_modules = *new std::unordered_map<PyObject*, SeenModule>;
uint64_t modules_seen = 0;

// Before Python 3.12 a frame keeps the copy of its variables that this makes. That frame has only
// its arguments, and never lets go of them anyway.
PythonReference self_of(PyObject* frame) {
  static PyObject* const self = PyUnicode_InternFromString("self");
  static PyObject* const locals = PyUnicode_InternFromString("f_locals");
  if (PyFrame_GetVar != nullptr) return PythonReference(PyFrame_GetVar(frame, self));
  const PythonReference variables(PyObject_GetAttr(frame, locals));
  return PythonReference(variables ? PyObject_GetItem(variables.get(), self) : nullptr);
}

// 0 if it cannot be followed.
uint64_t serial_of(PyObject* module) {
  const auto found = seen_modules.find(module);
  if (found != seen_modules.end() && found->second.get().get() == module) {
    return found->second.serial;
  }
  PythonReference weak(PyWeakref_NewRef(module, nullptr));
  if (!weak) return 0;
  return (seen_modules[module] = {std::move(weak), ++modules_seen}).serial;
}

}  // namespace

void surefoot_set_module_call(PyObject* code) { module_call_code = code; }

ModuleStack ModuleStack::of_this_thread() {
  ModuleStack stack;
  if (module_call_code == nullptr || !is_python_thread()) return stack;
  const Gil gil;
  const auto note = [&](PyObject* frame) {
    const PythonReference module = self_of(frame);
    if (const uint64_t serial = module ? serial_of(module.get()) : 0) {
      stack.entries_.push_back({module.get(), serial});
    } else {
      PyErr_Clear();
    }
  };
  PyObject* outermost = nullptr;  // a running frame keeps its object alive
  find_frame([&](PyObject* frame) {
    if (PythonReference(PyFrame_GetCode(frame)).get() != module_call_code) return false;
    if (stack.entries_.size() < kInnerModulesKept) {
      note(frame);
    } else {
      outermost = frame;
    }
    return false;
  });
  if (outermost != nullptr) note(outermost);
  return stack;
}

RunningModule ModuleStack::innermost() const {
  if (entries_.empty() || !is_python_thread()) return {};
  const Gil gil;
  std::vector<PythonReference> alive;
  std::vector<int64_t> addresses;
  for (const auto& [address, serial] : entries_) {
    const SeenModule& seen = seen_modules.at(address);
    alive.push_back(seen.get());
    if (seen.serial != serial || alive.back().get() != address) continue;
    addresses.push_back(reinterpret_cast<intptr_t>(address));
  }
  const torch::jit::Stack names = call_package("surefoot::_innermost_module", {addresses});
  return {names.at(0).toStringRef(), names.at(1).toStringRef()};
}

}  // namespace surefoot::backend
