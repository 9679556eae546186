#include "kernels/losses/cross_entropy_plan.h"

#include <algorithm>

namespace surefoot::kernels::losses {
namespace {

constexpr int kPartialAccumulators = 4;

// `max_parts` is at least 1.
RowPlan plan_rows(const CrossEntropy& loss, int64_t wanted_blocks, int64_t max_parts,
                  const Tuning& tuning) {
  RowPlan plan{loss};
  const int element_bytes = size_of(loss.dtype);
  const int64_t rows = loss.rows.count;
  const int64_t words = int64_t{loss.classes} * element_bytes / kMaxWordBytes;
  const bool are_classes_adjacent = loss.target_step_bytes == element_bytes;
  plan.takes_words = are_classes_adjacent && loss.source_step_bytes == element_bytes &&
                     words >= tuning.loss_min_row_words;
  const int64_t batches = plan.takes_words ? ceil_div<int64_t>(words, kWordsPerBatch)
                                           : ceil_div<int64_t>(loss.classes, kElementsPerBatch);

  // Neighbouring lanes read neighbouring addresses: of one row, or of one class in several.
  TeamShape& team = plan.team;
  if (are_classes_adjacent) {
    team.member_bits = std::min(log2_floor(batches), log2_floor(kWarpSize));
  } else {
    team.group_bits = std::min(log2_ceil(loss.rows.axes[0].size.value()), kMaxRowGroupBits);
    team.member_bits = std::min(log2_floor(batches), kMaxRowGroupBits - team.group_bits);
  }
  const auto blocks = [&] { return ceil_div<int64_t>(rows, plan.rows_per_block()); };
  while (team.bits() < kTeamBlockBits && 2 * team.members() <= batches &&
         blocks() < wanted_blocks) {
    ++team.member_bits;
  }
  const int64_t parts = std::min(
      {ceil_div(wanted_blocks, blocks()), ceil_div<int64_t>(batches, team.members()), max_parts});
  plan.parts = FastDivisor(team.bits() == kTeamBlockBits ? parts : 1);
  plan.items = blocks() * plan.parts.value();
  return plan;
}

int64_t bytes_in(const CrossEntropy& loss) {
  return loss.rows.count * loss.classes * size_of(loss.dtype);
}

// Enough to fill the device, and on a large call so many more that the last wave matters little.
int64_t wanted_blocks(const CrossEntropy& loss, const DeviceLimits& limits, const Tuning& tuning) {
  const int64_t wave = limits.resident_threads() / 2 / kTeamThreads;
  return std::clamp(bytes_in(loss) / tuning.loss_block_bytes, wave, 8 * wave);
}

}  // namespace

void RowAxes::add(int64_t size, const std::array<int64_t, kOperands>& strides_bytes) {
  if (size == 1) return;
  count *= size;
  if (rank > 0) {
    RowAxis& inner = axes[rank - 1];
    const auto continues = [&](int64_t own, int64_t outer) {
      return outer == own * inner.size.value();
    };
    if (std::ranges::equal(inner.strides_bytes, strides_bytes, continues)) {
      inner.size = FastDivisor(inner.size.value() * size);
      return;
    }
  }
  axes[rank++] = {FastDivisor(size), strides_bytes};
}

ForwardPlan plan_forward(const CrossEntropy& loss, const DeviceLimits& limits,
                         const Tuning& tuning) {
  // One block joins every part, and then every block's sum.
  const int64_t wanted = wanted_blocks(loss, limits, tuning);
  const int64_t max_parts = std::max<int64_t>(tuning.loss_max_joined_parts / loss.rows.count, 1);
  ForwardPlan plan{plan_rows(loss, wanted, max_parts, tuning)};
  plan.blocks = ceil_div(plan.items, ceil_div(plan.items, 2 * wanted));
  const int64_t parts = plan.parts.value();
  plan.partials_bytes = (parts > 1 ? parts * loss.rows.count : plan.blocks) * kPartialAccumulators *
                        size_of(accumulator_of(loss.dtype));
  return plan;
}

BackwardPlan plan_backward(const CrossEntropy& loss, const DeviceLimits& limits,
                           const Tuning& tuning) {
  return {plan_rows(loss, wanted_blocks(loss, limits, tuning), kMaxBlocks, tuning)};
}

}  // namespace surefoot::kernels::losses
