#include "backend/faults/site/python_package.h"

#include <ATen/core/dispatch/Dispatcher.h>

namespace surefoot::backend {

torch::jit::Stack call_package(const char* op, torch::jit::Stack arguments) {
  c10::Dispatcher::singleton().findSchemaOrThrow(op, "").redispatchBoxed({}, &arguments);
  return arguments;
}

void warn_of_device_mix(const std::string& message, const SourceLine& line) {
  if (has_package) {
    call_package("surefoot::_warn", {message, std::string(line.file()), line.number});
  } else {
    TORCH_WARN(message);
  }
}

}  // namespace surefoot::backend
