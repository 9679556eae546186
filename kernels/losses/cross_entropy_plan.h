// Cross entropy, in one launch each way. A row is the logits of one label.
#pragma once

#include <array>
#include <cstddef>

#include "kernels/common/alignment.h"
#include "kernels/common/dtype.h"
#include "kernels/common/grid.h"
#include "kernels/common/matrix.h"
#include "kernels/common/real.h"
#include "kernels/common/team.h"
#include "kernels/common/tuning.h"
#include "kernels/faults/index_list.h"

namespace surefoot::kernels::losses {

enum class Reduction : uint8_t { kNone, kMean, kSum };  // in the order of ATen's

// The tensors that a row has a place in.
enum Operand : uint8_t {
  kSource,  // the logits, or backward their saved copy
  kTarget,  // that copy, or backward the gradient
  kLabels,
  kLoss,  // or backward its gradient
  kOperands,
};

inline constexpr int kMaxRowRank = 4;
inline constexpr int64_t kMaxClasses = kMaxNarrowOffset / 2;
inline constexpr int kMaxRowGroupBits = 5;  // a warp's worth of neighbouring pixels

// What a thread has in flight.
inline constexpr int kWordsPerBatch = 4;
inline constexpr int kElementsPerBatch = 8;

struct RowAxis {
  FastDivisor size;
  std::array<int64_t, kOperands> strides_bytes{};
};

// The dimensions of the labels, innermost first.
struct RowAxes {
  int rank = 0;
  int64_t count = 1;
  RowAxis axes[kMaxRowRank];

  // Adds the next dimension outwards. There are at most kMaxNarrowOffset rows in all.
  void add(int64_t size, const std::array<int64_t, kOperands>& strides_bytes);
};

struct CrossEntropy {
  Dtype dtype{};
  Reduction reduction = Reduction::kMean;
  bool is_loss_wide = false;  // it has the accumulator's type, as under autocast
  bool are_weights_wide = false;
  RowAxes rows;
  int classes = 1;
  const std::byte* source = nullptr;
  Readable source_storage;
  int64_t source_step_bytes = 0;  // from one class to the next
  std::byte* target = nullptr;  // null if there is to be no gradient. Backward it may be `source`.
  int64_t target_step_bytes = 0;
  IndexList labels;  // of int64
  std::byte* loss = nullptr;
  Weights class_weights;
  Real label_share;    // 1 - smoothing
  Real uniform_share;  // smoothing / classes
  bool smooths = false;
  // Two accumulators for each row, and two more for the whole. Null with `target`.
  std::byte* statistics = nullptr;
};

// A team takes a row, or one of its `parts`, which interleave.
struct RowPlan : CrossEntropy {
  bool takes_words = false;  // of 16 bytes, between a row's ragged ends
  TeamShape team;            // its groups are neighbouring rows
  FastDivisor parts;
  int64_t items = 0;  // a block's worth of rows, times the parts

  int rows_per_block() const { return kTeamThreads >> team.member_bits; }
};

struct ForwardPlan : RowPlan {
  unsigned blocks = 0;
  int64_t partials_bytes = 0;
  std::byte* partials = nullptr;  // scratch, for each part of each row, or else for each block
};

struct BackwardPlan : RowPlan {};

ForwardPlan plan_forward(const CrossEntropy& loss, const DeviceLimits& limits,
                         const Tuning& tuning);
BackwardPlan plan_backward(const CrossEntropy& loss, const DeviceLimits& limits,
                           const Tuning& tuning);

}  // namespace surefoot::kernels::losses
