// The launchers of the resampling family.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/resampling/resampling_plan.h"

namespace surefoot::kernels::resampling {

cudaError_t launch(const UpsamplePlan& plan, cudaStream_t stream);
cudaError_t launch(const GradientPlan& plan, cudaStream_t stream);

}  // namespace surefoot::kernels::resampling
