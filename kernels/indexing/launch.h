// The launchers of the indexing kernels that read or follow an index.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/faults/slot.h"
#include "kernels/indexing/embedding/embedding_plan.h"
#include "kernels/indexing/nll_plan.h"
#include "kernels/indexing/scatter/scatter_plan.h"

namespace surefoot::kernels::indexing {

// These may write to a tensor that the user holds, so they have a gate.
cudaError_t launch(const MovePlan& plan, KernelCheck check, cudaStream_t stream);
cudaError_t launch(const AtomicRowsPlan& plan, KernelCheck check, cudaStream_t stream);
cudaError_t launch(const AtomicSinglesPlan& plan, KernelCheck check, cudaStream_t stream);
cudaError_t launch(const PartitionedPlan& plan, KernelCheck check, cudaStream_t stream);
cudaError_t launch(const AddStaged& plan, KernelCheck check, cudaStream_t stream);
cudaError_t launch(const SortedPassPlan& plan, KernelCheck check, cudaStream_t stream);
cudaError_t launch(const Renorm& plan, KernelCheck check, cudaStream_t stream);
cudaError_t launch(const LossForward& plan, KernelCheck check, cudaStream_t stream);
cudaError_t launch(const LossBackward& plan, KernelCheck check, cudaStream_t stream);

cudaError_t launch(const KeysPlan& plan, const SortPairs& pairs, FaultSlot slot,
                   cudaStream_t stream);
cudaError_t launch(const BagForward& plan, FaultSlot slot, cudaStream_t stream);
cudaError_t launch(const BagRows& plan, cudaStream_t stream);
cudaError_t launch(const SampleWeightGradient& plan, FaultSlot slot, cudaStream_t stream);

}  // namespace surefoot::kernels::indexing
