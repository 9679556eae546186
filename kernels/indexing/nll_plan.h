// The negative log-likelihood loss: a gather of one score for each label, and its gradient.
#pragma once

#include "kernels/common/dtype.h"
#include "kernels/common/grid.h"
#include "kernels/common/matrix.h"

#include "kernels/indexing/space.h"

namespace surefoot::kernels::indexing {

enum class LossReduction : uint8_t { kNone, kMean, kSum };  // in the order of ATen's

inline constexpr int kLossThreads = 256;

struct LossOperands {
  Dtype dtype;
  LossReduction reduction;
  bool has_labels;
  std::byte* total_weight;
  Weights class_weights;
};

// The table holds the scores, or their gradient. The direct side holds the loss, or its gradient.
struct Loss : LossOperands {
  Walk walk;  // over the labels
  std::byte* direct;
  std::byte* table;
  Grid grid;
};

// Rearranges `space`, which has at most three axes.
inline Loss plan_loss(IndexedSpace& space, const LossOperands& operands,
                      const DeviceLimits& limits) {
  // So that a usual batch is one block and one launch. It fixes the order of the sum.
  constexpr int64_t kLabelsPerThread = 4;
  space.coalesce();
  Walk walk = walk_of(space).value_or(Walk{});
  if (!operands.has_labels) walk.items = 0;
  return {operands, walk, space.direct, space.table,
          strided_grid(ceil_div(walk.items, kLabelsPerThread), kLossThreads, limits)};
}

struct LossForward {
  Loss loss;
  double* partials = nullptr;  // scratch

  // Three accumulators for each block, if there are several and they reduce.
  int64_t num_partials() const {
    return loss.reduction != LossReduction::kNone && loss.grid.blocks > 1 ? 3 * loss.grid.blocks
                                                                          : 0;
  }
};

// The table has been zeroed.
struct LossBackward : Loss {};

}  // namespace surefoot::kernels::indexing
