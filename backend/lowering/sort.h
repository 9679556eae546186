// Runs the sort, and prepares the passes of the sorted scatter that follow it.
#pragma once

#include "backend/core/call.h"
#include "kernels/indexing/scatter/sorted_plan.h"

namespace surefoot::backend {

// Makes the keys and sorts them. Reports bad indices to `slot`.
kernels::SortBuffers sort_keys(Call& call, const kernels::indexing::KeysPlan& plan,
                               const kernels::FaultSlot& slot);

// Takes the scratch of every pass at once, before anything is written, so that running out of
// memory cannot leave half a result.
using SortedPasses = c10::SmallVector<kernels::indexing::SortedPassPlan, 6>;
SortedPasses prepare_passes(Call& call, kernels::indexing::SortedPassPlan pass,
                            kernels::SortBuffers sorted);

}  // namespace surefoot::backend
