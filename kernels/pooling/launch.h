// The launchers of the pooling family.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/pooling/max_plan.h"
#include "kernels/pooling/window_plan.h"

namespace surefoot::kernels::pooling {

cudaError_t launch(const WindowWalkPlan& plan, cudaStream_t stream);
cudaError_t launch(const SharedStripPlan& plan, cudaStream_t stream);
cudaError_t launch(const TeamPlan& plan, cudaStream_t stream);
cudaError_t launch(const RowMeanPlan& plan, cudaStream_t stream);

cudaError_t launch(const MaxPoolPlan& plan, cudaStream_t stream);
cudaError_t launch(const MaxGradientPlan& plan, KernelCheck check, cudaStream_t stream);
cudaError_t launch(const StrayPlan& plan, KernelCheck check, cudaStream_t stream);

}  // namespace surefoot::kernels::pooling
