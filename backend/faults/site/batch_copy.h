// What the package keeps of a loader's batch, to look later for the sample with a bad index.
//
// These read plain CPU tensors that may hold indices: integers, and floats that start with a whole
// number among their first few. They call no op, so no mode, subclass or profiler notices.
#pragma once

#include <ATen/core/Tensor.h>

namespace surefoot::backend {

// For each tensor: a copy while `room_bytes` lasts, then the tensor itself, and nothing if it is of
// another kind. Integers have the first claim.
c10::List<std::optional<at::Tensor>> copy_labels(at::TensorList tensors, int64_t room_bytes);

// Two numbers for each tensor: how many entries it has, and their fingerprint. Both are 0 if it is
// of another kind, has more than `most_entries`, or comes after `room_entries` have been read.
std::vector<int64_t> digest_labels(at::TensorList tensors, int64_t most_entries,
                                   int64_t room_entries);

}  // namespace surefoot::backend
