// Decides how Surefoot's own kernels check a call's indices.
#pragma once

#include "backend/check/checked_call.h"

namespace surefoot::backend {

using kernels::KernelCheck;

// What the first kernel to read the indices writes to.
enum class FirstWrite : uint8_t {
  kOutput,
  kAfterEveryIndex,  // the output, but each block reads every index first, so a self-check is free
  kScratch,          // it must read every index, and it then does the job of the check pass
};

struct CheckPlan {
  kernels::FaultSlot first_kernel;  // where it reports, unless an earlier check has
  KernelCheck writers;              // for every kernel that writes an output
};

// Opens the call's slot, and runs the check pass if one is needed. A new tensor is checked as it is
// written. One that the user holds is written only after every index has passed. `blocks` are
// those of a writer that cannot do with fewer when each must read every index.
CheckPlan arrange_check(CheckedCall& call, const IndexCheck& check,
                        FirstWrite first_write = FirstWrite::kOutput, int64_t blocks = 1);

// A kernel that only checks. Returns the slot for a gate to test. If there is a `verdict`, it is
// set to whether every entry is good.
kernels::FaultSlot run_check_pass(CheckedCall& call, const IndexCheck& check,
                                  bool* verdict = nullptr);

}  // namespace surefoot::backend
