// The launchers of the primitives that work on an IndexedSpace.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/common/fault.h"
#include "kernels/indexing/atomic_plan.h"
#include "kernels/indexing/grouped_plan.h"
#include "kernels/indexing/move_plan.h"

namespace surefoot::kernels::inline indexing {

cudaError_t launch(const MovePlan& plan, FaultSlot fault, cudaStream_t stream);
cudaError_t launch(const AtomicPlan& plan, FaultSlot fault, cudaStream_t stream);
cudaError_t launch(const KeysPlan& plan, const SortPairs& pairs, FaultSlot fault,
                   cudaStream_t stream);

// These write nothing if `gate` has failed.
cudaError_t launch(const AddRounded& plan, const DeviceLimits& limits, FaultSlot gate,
                   cudaStream_t stream);
cudaError_t launch(const RunsPlan& plan, FaultSlot gate, cudaStream_t stream);

}  // namespace surefoot::kernels::inline indexing
