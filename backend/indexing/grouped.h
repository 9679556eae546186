// Runs the scatter-reduce that sorts. kernels/indexing/grouped_plan.h has the method.
#pragma once

#include "backend/call.h"
#include "kernels/indexing/grouped_plan.h"

namespace surefoot::backend {

// Makes and sorts the keys, and points plan.runs.entries at them. Reports bad indices to `fault`.
void sort_by_target(Call& call, kernels::GroupedPlan& plan, const kernels::FaultSlot& fault);

// Every pass of a reduction. It takes all their scratch at once, before anything is written, so
// that running out of memory cannot leave half a result.
class RunPasses {
 public:
  RunPasses(Call& call, kernels::RunsPlan pass);

  // Writes nothing if `gate` has failed.
  void launch(const kernels::FaultSlot& gate) const;

 private:
  Call& call_;
  c10::SmallVector<kernels::RunsPlan, 6> passes_;
};

}  // namespace surefoot::backend
