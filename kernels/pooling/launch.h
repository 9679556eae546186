// The launchers of the pooling family.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/pooling/window_plan.h"

namespace surefoot::kernels {

cudaError_t launch(const WalkPlan& plan, cudaStream_t stream);
cudaError_t launch(const TeamPlan& plan, cudaStream_t stream);
cudaError_t launch(const RowMeanPlan& plan, cudaStream_t stream);

}  // namespace surefoot::kernels
