#include "backend/indexing/grouped.h"

#include "kernels/common/sort.h"
#include "kernels/indexing/launch.h"

namespace surefoot::backend {

void sort_by_target(Call& call, kernels::GroupedPlan& plan, const kernels::FaultSlot& fault) {
  kernels::RunsPlan::Entries& entries = plan.runs.entries;
  const auto padded = kernels::round_up<int64_t>(entries.size, kernels::kWarpSize);
  auto* buffers = call.scratch<uint32_t>(4 * padded);
  kernels::SortPairs pairs{{buffers, buffers + padded},
                           {buffers + 2 * padded, buffers + 3 * padded},
                           entries.size,
                           plan.key_bits};
  size_t scratch_bytes = 0;
  C10_CUDA_CHECK(kernels::sort_scratch_bytes(pairs, scratch_bytes));
  std::byte* scratch = call.scratch(static_cast<int64_t>(scratch_bytes));

  call.launch(plan.keys, pairs.keys.current, pairs.values.current, fault);
  C10_CUDA_CHECK(kernels::sort(pairs, scratch, scratch_bytes, call.stream()));
  entries.keys = pairs.keys.current;
  entries.rows = pairs.values.current;
}

void reduce_runs(Call& call, kernels::RunsPlan pass, const kernels::FaultSlot& gate) {
  // All the scratch comes first: running out of memory between passes would leave half a result.
  c10::SmallVector<kernels::RunsPlan, 6> passes;
  while (const int32_t partials = pass.num_partials()) {
    auto* books = call.scratch<uint32_t>(2 * int64_t{partials});
    pass.partial_entries = {.keys = books, .counts = books + partials, .size = partials};
    pass.partial_values = call.scratch(partials * pass.partial_bytes());
    passes.push_back(pass);
    pass = kernels::next_pass(pass);
  }
  passes.push_back(pass);
  for (const kernels::RunsPlan& each : passes) call.launch(each, gate);
}

}  // namespace surefoot::backend
