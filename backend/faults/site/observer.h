// Shows each call to `surefoot compare`, which may try it out on both sides before it runs.
#pragma once

#include <ATen/core/stack.h>

#include <atomic>
#include <string>

#include "backend/core/call.h"

namespace surefoot::backend {

extern std::atomic<bool> are_calls_observed;

inline thread_local const Op* op_on_trial = nullptr;

// Hands the call to the Python package, if it has kernels on both sides. What the package calls
// meanwhile is a *trial*: Surefoot is off until it says otherwise, and no mode or transform
// applies.
void observe(const Op& op, c10::Device device, const torch::jit::Stack& arguments);

// For each call as it finishes, while calls are observed. Returns whether it is a trial.
bool note_finished(const Call& call, bool has_open_check);

// Who served this thread's last trial of the observed op: "surefoot", "stock" or "".
std::string server_of_trial();

// The waits that only strict mode makes: for a call that ends with a check open, or for a backward
// pass that has such calls.
int64_t count_strict_waits();

}  // namespace surefoot::backend
