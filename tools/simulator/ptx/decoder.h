#pragma once

#include <string>

#include "machine/program.h"
#include "ptx/module.h"

namespace surefoot::simulator {

std::string demangle(const char* name);

// Turns a kernel into a program for `device`, with every call inlined. A statement that is not
// understood becomes an instruction that fails if a thread reaches it.
Program decode_kernel(Module& module, const char* name, int device);

}  // namespace surefoot::simulator
