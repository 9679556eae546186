// The launchers of the loss family.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/faults/slot.h"
#include "kernels/losses/cross_entropy_plan.h"

namespace surefoot::kernels::losses {

// It checks the labels, and needs a slot of its own for the ballot.
cudaError_t launch(const ForwardPlan& plan, FaultSlot slot, cudaStream_t stream);
cudaError_t launch(const BackwardPlan& plan, cudaStream_t stream);

}  // namespace surefoot::kernels::losses
