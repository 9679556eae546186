// The launchers of the copies family.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/copies/border_plan.h"
#include "kernels/copies/fold_plan.h"
#include "kernels/copies/remap_plan.h"
#include "kernels/copies/transpose_plan.h"

namespace surefoot::kernels::copies {

cudaError_t launch(const RemapPlan& plan, cudaStream_t stream);
cudaError_t launch(const TransposePlan& plan, cudaStream_t stream);
cudaError_t launch(const FoldPlan& plan, cudaStream_t stream);
cudaError_t launch(const BorderPlan& plan, cudaStream_t stream);

}  // namespace surefoot::kernels::copies
