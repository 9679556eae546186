// Raises and warns with the Python package's classes. The library does not link Python, so it calls
// ops that the package implements, and uses c10's classes if the package is not there.
#pragma once

#include <string>
#include <vector>

#include "backend/faults/message/fault.h"

namespace surefoot::backend {

enum class Timing : uint8_t {
  kAtTheCall,  // a BoundsError, if the fault is one
  kLate,       // a RuntimeError only: a stray IndexError would end a `for` loop in silence
};

// Called by the package once it has implemented those ops.
void attach_python_package(std::vector<std::string> library_folders, std::string standard_library);

RunningModule running_module();

[[noreturn]] void raise(const Fault& fault, Timing timing);

// Has the package put in its hooks, before the first check of a graph is captured.
void announce_capture();

void warn_of_device_mix(const std::string& message, const SourceLine& line);

}  // namespace surefoot::backend
