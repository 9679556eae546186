// The check pass: reads index lists and does nothing but give a verdict.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/common/fault.h"
#include "kernels/common/grid.h"
#include "kernels/common/index_list.h"

namespace surefoot::kernels {

cudaError_t check_indices(const IndexLists& lists, FaultSlot fault, const DeviceLimits& limits,
                          cudaStream_t stream);

}  // namespace surefoot::kernels
