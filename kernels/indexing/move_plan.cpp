#include "kernels/indexing/move_plan.h"

#include <algorithm>

namespace surefoot::kernels::indexing {
namespace {

// Takes out the innermost axis if both sides are contiguous along it, and returns its bytes.
int64_t take_run(IndexedSpace& space) {
  const int64_t element = space.element_bytes;
  if (space.rank == 0) return element;
  const Axis& axis = space.axes[space.rank - 1];
  const bool is_run = !axis.is_indexed() && axis.table == element &&
                      (space.direct == nullptr || axis.direct == element);
  return is_run ? space.remove(space.rank - 1).size * element : element;
}

// Picks the longest outer axis without an index, and makes it the outermost, in strides of
// kRepeatsPerThread. The caller has found the space narrow.
RepeatedAxis take_repeat(IndexedSpace& space) {
  int best = -1;
  for (int d = 0; d < space.rank - 1; ++d) {
    const Axis& axis = space.axes[d];
    if (axis.is_indexed() || axis.size < kRepeatsPerThread) continue;
    if (best < 0 || axis.size > space.axes[best].size) best = d;
  }
  if (best < 0) return {};
  std::rotate(space.axes, space.axes + best, space.axes + best + 1);
  const Axis axis = space.axes[0];
  space.axes[0] = {ceil_div<int64_t>(axis.size, kRepeatsPerThread),
                   axis.direct * kRepeatsPerThread,
                   axis.table * kRepeatsPerThread,
                   {}};
  return {static_cast<uint32_t>(axis.size), static_cast<uint32_t>(axis.direct),
          static_cast<uint32_t>(axis.table)};
}

}  // namespace

std::optional<MovePlan> plan_move(IndexedSpace& space, MoveDirection direction, Readable source,
                                  const Pattern& constant, const Tuning& tuning) {
  space.sort_axes();
  space.coalesce();
  const int64_t run_bytes = take_run(space);
  const int word_bytes = space.alignment().add(run_bytes).word_bytes();
  const int64_t words = run_bytes / word_bytes;
  const bool realigns =
      word_bytes < 8 && run_bytes > kMaxWordBytes && words >= tuning.move_min_realigned_words;

  // A run that starts anywhere in a vector can reach one vector further. The kernel places those.
  const int64_t vectors = ceil_div<int64_t>(run_bytes + kMaxWordBytes - word_bytes, kMaxWordBytes);
  const Axis within_run =
      realigns ? Axis{vectors, 0, 0, {}} : Axis{words, word_bytes, word_bytes, {}};
  const Axis* innermost = words > 1 ? &within_run : nullptr;
  std::optional<Walk> walk = walk_of(space, innermost);
  if (!walk) return std::nullopt;
  const bool narrow = walk->is_narrow() && run_bytes <= kMaxNarrowOffset - 2 * kMaxWordBytes;

  const RepeatedAxis repeat =
      narrow && !realigns && word_bytes < 8 ? take_repeat(space) : RepeatedAxis{};
  if (repeat.size != 0) walk = walk_of(space, innermost);
  if (!walk) return std::nullopt;
  const int per_thread = realigns ? kVectorsPerThread : (repeat.size != 0 ? 1 : kWordsPerThread);
  const auto blocks = ceil_div<int64_t>(walk->items, kMoveThreads * per_thread);
  if (blocks > kMaxBlocks) return std::nullopt;
  return MovePlan{
      .walk = *walk,
      .direct = space.direct,
      .table = space.table,
      .source = source,
      .constant = constant,
      .direction = direction,
      .word_bytes = word_bytes,
      .realigned_run_bytes = realigns ? run_bytes : 0,
      .repeat = repeat,
      .narrow = narrow,
      .grid = {static_cast<unsigned>(blocks), kMoveThreads},
      .checking_blocks = static_cast<unsigned>(std::min(blocks, tuning.check_max_blocks)),
  };
}

}  // namespace surefoot::kernels::indexing
