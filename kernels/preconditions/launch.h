// The launchers of the checks in front of stock's kernels.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/faults/slot.h"
#include "kernels/preconditions/check_plan.h"

namespace surefoot::kernels::preconditions {

cudaError_t launch(const CheckElements& plan, ValueSlot slot, const DeviceLimits& limits,
                   cudaStream_t stream);
cudaError_t launch(const BinaryLosses& plan, ValueSlot slot, const DeviceLimits& limits,
                   cudaStream_t stream);
cudaError_t launch(const CheckRows& plan, ValueSlot slot, cudaStream_t stream);
cudaError_t launch(const AssertNonzero& plan, FaultSlot slot, cudaStream_t stream);

}  // namespace surefoot::kernels::preconditions
