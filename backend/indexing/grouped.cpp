#include "backend/indexing/grouped.h"

#include "backend/sort.h"
#include "kernels/indexing/launch.h"

namespace surefoot::backend {

void sort_by_target(Call& call, kernels::GroupedPlan& plan, const kernels::FaultSlot& fault) {
  kernels::RunsPlan::Entries& entries = plan.runs.entries;
  const kernels::SortBuffers sorted =
      sorted_pairs(call, entries.size, plan.keys.no_key, plan.keys.rows,
                   [&](const kernels::SortPairs& pairs) { call.launch(plan.keys, pairs, fault); });
  entries.keys = sorted.keys;
  entries.rows = sorted.values;
}

RunPasses::RunPasses(Call& call, kernels::RunsPlan pass) : call_(call) {
  while (const int32_t partials = pass.num_partials()) {
    auto* books = call.scratch<uint32_t>(2 * int64_t{partials});
    pass.partial_entries = {.keys = books, .counts = books + partials, .size = partials};
    pass.partial_values = call.scratch(partials * pass.partial_bytes());
    passes_.push_back(pass);
    pass = kernels::next_pass(pass);
  }
  passes_.push_back(pass);
}

void RunPasses::launch(const kernels::FaultSlot& gate) const {
  for (const kernels::RunsPlan& pass : passes_) call_.launch(pass, gate);
}

}  // namespace surefoot::backend
