// Turns flat, row-major indices into offsets, for a tensor whose elements are not evenly spaced.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/common/grid.h"
#include "kernels/faults/slot.h"
#include "kernels/indexing/space.h"

namespace surefoot::kernels::indexing {

struct UnflattenPlan {
  IndexList flat;    // contiguous
  int64_t* offsets;  // in elements; kNoIndex for an entry that is skipped
  int rank = 0;      // innermost first
  FastDivisor sizes[IndexedSpace::kMaxAxes];
  int64_t strides[IndexedSpace::kMaxAxes] = {};
};

cudaError_t launch(const UnflattenPlan& plan, FaultSlot slot, const DeviceLimits& limits,
                   cudaStream_t stream);

}  // namespace surefoot::kernels::indexing
