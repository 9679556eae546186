#include "kernels/indexing/move_plan.h"

namespace surefoot::kernels {
namespace {

// Takes out the innermost axis if both sides are contiguous along it, and returns its bytes.
int64_t take_run(IndexedSpace& space) {
  const int64_t element = space.element_bytes;
  if (space.rank == 0) return element;
  const Axis& axis = space.axes[space.rank - 1];
  const bool is_run = !axis.is_indexed() && axis.table == element &&
                      (space.dense == nullptr || axis.dense == element);
  return is_run ? space.remove(space.rank - 1).size * element : element;
}

}  // namespace

Pattern Pattern::repeating(const std::byte* element, int element_bytes) {
  Pattern pattern;
  for (int i = 0; i < kMaxWordBytes; ++i) pattern.bytes[i] = element[i % element_bytes];
  return pattern;
}

std::optional<MovePlan> plan_move(IndexedSpace& space, Direction direction, Readable source,
                                  const Pattern& constant) {
  space.sort_axes();
  space.coalesce();
  const int64_t run_bytes = take_run(space);
  const int word_bytes = space.alignment().add(run_bytes).word_bytes();
  const int64_t words = run_bytes / word_bytes;
  const bool realigns = word_bytes < 8 && words >= kMinRealignedWords;

  // A run that starts anywhere in a chunk can reach one chunk further. The kernel places those.
  const int64_t chunks = ceil_div<int64_t>(run_bytes + kMaxWordBytes - word_bytes, kMaxWordBytes);
  const Axis within_run =
      realigns ? Axis{chunks, 0, 0, {}} : Axis{words, word_bytes, word_bytes, {}};
  const std::optional<Walk> walk = walk_of(space, words > 1 ? &within_run : nullptr);
  if (!walk) return std::nullopt;

  const int64_t per_block = kMoveThreads * (realigns ? kChunksPerThread : kWordsPerThread);
  const int64_t blocks = ceil_div(walk->items, per_block);
  if (blocks > kMaxBlocks) return std::nullopt;
  return MovePlan{
      .walk = *walk,
      .dense = space.dense,
      .table = space.table,
      .source = source,
      .constant = constant,
      .direction = direction,
      .gate = Gate::kNone,
      .word_bytes = word_bytes,
      .realigned_run_bytes = realigns ? run_bytes : 0,
      .narrow = walk->is_narrow() && run_bytes <= kMaxNarrowOffset - 2 * kMaxWordBytes,
      .grid = {static_cast<unsigned>(blocks), kMoveThreads},
  };
}

}  // namespace surefoot::kernels
