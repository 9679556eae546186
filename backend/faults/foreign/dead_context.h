// Notices that a kernel has killed the CUDA context, and reports it once.
#pragma once

#include <c10/core/Device.h>

namespace surefoot::backend {

// For a device on which the process has a context. Only those are asked, since asking makes one.
void watch_device(c10::DeviceIndex device);

// Whether the context of a watched device is dead. The first time, it prints which call was
// running. It neither waits nor takes the GIL.
bool report_dead_context() noexcept;

}  // namespace surefoot::backend
