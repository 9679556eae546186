// Decides how a call's kernels check its indices.
#pragma once

#include "backend/core/call.h"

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
// written. One that the user holds is written only after every index has passed.
CheckPlan arrange_check(Call& call, const IndexCheck& check,
                        FirstWrite first_write = FirstWrite::kOutput);

// Runs the check pass and waits for it in either mode, since stock's kernel has no gate.
void check_and_leave_to_stock(Call& call, const IndexCheck& check);

}  // namespace surefoot::backend
