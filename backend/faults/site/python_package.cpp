#include "backend/faults/site/python_package.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <atomic>

namespace surefoot::backend {
namespace {

std::atomic<bool> has_package{false};

// Straight to the package's kernel, so that no dispatch mode or tracer sees the call.
torch::jit::Stack call_package(const char* op, torch::jit::Stack arguments) {
  c10::Dispatcher::singleton().findSchemaOrThrow(op, "").redispatchBoxed({}, &arguments);
  return arguments;
}

}  // namespace

void attach_python_package(std::vector<std::string> library_folders, std::string standard_library) {
  set_library_folders(std::move(library_folders), std::move(standard_library));
  has_package = true;
}

RunningModule running_module() {
  if (!has_package) return {};
  const torch::jit::Stack names = call_package("surefoot::_running_module", {});
  return {names.at(0).toStringRef(), names.at(1).toStringRef()};
}

void raise(const Fault& fault, Timing timing) {
  const bool is_plain = timing == Timing::kLate || !fault.is_bounds_error;
  if (has_package) {
    const c10::Scalar value =
        fault.floating_value ? c10::Scalar(*fault.floating_value) : fault.value;
    call_package("surefoot::_raise", {fault.message, is_plain, fault.is_index_error_in_stock,
                                      fault.op, value, fault.size, fault.dim, fault.position});
  }
  if (is_plain) C10_THROW_ERROR(Error, fault.message);
  C10_THROW_ERROR(IndexError, fault.message);
}

void announce_capture() {
  if (has_package) call_package("surefoot::_on_capture", {});
}

void warn_of_device_mix(const std::string& message, const SourceLine& line) {
  if (has_package) {
    call_package("surefoot::_warn", {message, std::string(line.file()), line.number});
  } else {
    TORCH_WARN(message);
  }
}

}  // namespace surefoot::backend
