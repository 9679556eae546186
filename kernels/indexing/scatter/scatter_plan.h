// Chooses how a scatter-reduce runs: with atomics, staged, in partitions, or by a device-wide sort.
#pragma once

#include <variant>

#include "kernels/indexing/move_plan.h"
#include "kernels/indexing/scatter/atomic_plan.h"
#include "kernels/indexing/scatter/partitioned_plan.h"
#include "kernels/indexing/scatter/sorted_plan.h"

namespace surefoot::kernels::indexing {

struct Scatter {
  Dtype dtype;
  Reduction reduction;
  bool needs_order;          // rounding must not vary from run to run
  int64_t gapless_elements;  // of the table, or 0 unless it is real and has no gap or overlap
};

struct AtomicScatterPlan {
  std::optional<MovePlan> reset;  // of the targets, if their old values are left out
  AtomicPlan atomics;
};

inline constexpr int kStagedPerThread = 4;

// Brings float sums into a table of the same layout, which rounds each element once.
struct AddStaged {
  std::byte* table;
  uint32_t elements;
  FastDivisor row_elements;  // that share a count
  Dtype dtype;
  Reduction reduction;
  Grid grid;
  const float* sums = nullptr;       // scratch
  const uint32_t* counts = nullptr;  // scratch, if the plan counts
};

// For what atomics cannot do in the table itself: a sum of a half type, or a mean.
struct StagedPlan {
  AtomicPlan sums;                          // its table is to be add.sums, zeroed
  std::optional<AtomicSinglesPlan> counts;  // and this one's add.counts
  AddStaged add;
};

using ScatterPlan = std::variant<AtomicScatterPlan, StagedPlan, PartitionedPlan, SortedScatterPlan>;

// Rearranges `space`. Empty if no kernel can take it.
std::optional<ScatterPlan> plan_scatter(IndexedSpace& space, const Scatter& scatter,
                                        const DeviceLimits& limits, const Tuning& tuning);

}  // namespace surefoot::kernels::indexing
