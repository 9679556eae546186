// The launchers of the pooling family.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/common/fault.h"
#include "kernels/pooling/segment_plan.h"
#include "kernels/pooling/window_plan.h"

namespace surefoot::kernels::inline pooling {

cudaError_t launch(const WalkPlan& plan, cudaStream_t stream);
cudaError_t launch(const TeamPlan& plan, cudaStream_t stream);
cudaError_t launch(const RowMeanPlan& plan, cudaStream_t stream);

cudaError_t launch(const KeysPlan& plan, const SortPairs& pairs, FaultSlot fault,
                   cudaStream_t stream);
cudaError_t launch(const KeysPlan& plan, const SortBytes& bytes, FaultSlot fault,
                   cudaStream_t stream);
cudaError_t launch(const StartsPlan& plan, cudaStream_t stream);
cudaError_t launch(const SegmentReducePlan& plan, cudaStream_t stream);
cudaError_t launch(const SegmentMapPlan& plan, FaultSlot fault, cudaStream_t stream);

}  // namespace surefoot::kernels::inline pooling
