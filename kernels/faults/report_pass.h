// The report pass: the whole device writes the report that a kernel has left to it. Unless there is
// one, its blocks only read the failure flag.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/faults/index_list.h"
#include "kernels/faults/slot.h"

namespace surefoot::kernels {

inline constexpr int kReportBlocks = 128;

struct ReportPass {
  IndexLists lists;
  FaultSlot slot;
  FaultReport* tallies;  // scratch, for each block
};

cudaError_t launch(const ReportPass& pass, cudaStream_t stream);

}  // namespace surefoot::kernels
