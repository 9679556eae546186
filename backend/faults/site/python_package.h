// Calls into the Python package. The library does not link Python, so it calls ops that the package
// implements.
#pragma once

#include <ATen/core/stack.h>

#include <atomic>
#include <string>

#include "backend/faults/site/python_frames.h"

namespace surefoot::backend {

// Set by the package, once it has implemented those ops.
inline std::atomic<bool> has_package{false};

// Returns the op's results. No dispatch mode or tracer sees the call.
torch::jit::Stack call_package(const char* op, torch::jit::Stack arguments = {});

void warn_of_device_mix(const std::string& message, const SourceLine& line);

}  // namespace surefoot::backend
