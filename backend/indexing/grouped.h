// Runs the scatter-reduce that sorts. kernels/indexing/grouped_plan.h has the method.
#pragma once

#include "backend/call.h"
#include "kernels/indexing/grouped_plan.h"

namespace surefoot::backend {

// Makes and sorts the keys, and points plan.runs.entries at them. Reports bad indices to `fault`.
void sort_by_target(Call& call, kernels::GroupedPlan& plan, const kernels::FaultSlot& fault);

// Runs every pass. Writes nothing if `gate` has failed.
void reduce_runs(Call& call, kernels::RunsPlan pass, const kernels::FaultSlot& gate);

}  // namespace surefoot::backend
