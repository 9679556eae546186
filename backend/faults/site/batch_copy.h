// Copies of a loader's batch, in which the package later looks for the sample with a bad index.
#pragma once

#include <ATen/core/Tensor.h>

namespace surefoot::backend {

// For each tensor: a copy while `room_bytes` lasts, then the tensor itself, and nothing unless it
// holds integers of its own on the CPU. It calls no op, so no mode, subclass or profiler notices.
c10::List<std::optional<at::Tensor>> copy_integers(at::TensorList tensors, int64_t room_bytes);

}  // namespace surefoot::backend
