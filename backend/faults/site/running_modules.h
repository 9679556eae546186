// Notes which `nn.Module`s a call was made in, cheaply enough for every deferred call. Their names
// are found only if it fails.
#pragma once

#include <c10/util/SmallVector.h>
#include <c10/util/python_stub.h>

#include <cstdint>
#include <string>

#include "surefoot/surefoot.h"

namespace surefoot::backend {

// The innermost one that has been called. The outermost one has no path.
struct RunningModule {
  std::string path;
  std::string type;  // empty if there is none
};

// Holds no Python object, and keeps no module alive. Both methods take the GIL.
class ModuleStack {
 public:
  static ModuleStack of_this_thread();

  // Among the modules that are still alive.
  RunningModule innermost() const;

 private:
  struct Entry {
    PyObject* address;
    uint64_t serial;  // tells it from a later module at that address
  };

  c10::SmallVector<Entry, 4> entries_;  // the innermost few, and then the outermost
};

// The package gives the code of the frame in which a module is called.
extern "C" SUREFOOT_API void surefoot_set_module_call(PyObject* code);

}  // namespace surefoot::backend
