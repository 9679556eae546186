// Shows each call to `surefoot compare`, which may try it out on both sides before it runs.
#pragma once

#include <ATen/core/stack.h>

#include <atomic>
#include <string>

#include "backend/core/op.h"

namespace surefoot::backend {

class Call;

extern std::atomic<bool> are_calls_observed;

// Hands the call to the Python package, if it has kernels on both sides. What the package calls
// meanwhile is a *trial*: Surefoot is off until it says otherwise, and no mode or transform
// applies.
void observe(const Op& op, c10::Device device, const torch::jit::Stack& arguments);

// For each call as it finishes, while calls are observed. Returns whether it is a trial.
bool note_finished(const Op& op, const Call& call);

// Who served this thread's last trial of the observed op: "surefoot", "stock" or "".
std::string server_of_trial();

// The observed calls that ended with a check open, for which only strict mode waits.
int64_t count_strict_waits();

}  // namespace surefoot::backend
