// The indexed move: copies between the dense side and the table, in words of no particular type.
#pragma once

#include <array>
#include <optional>

#include "kernels/common/grid.h"
#include "kernels/indexing/space.h"

namespace surefoot::kernels {

enum class Direction : uint8_t { kRead, kWrite };

// One element, repeated to fill 16 bytes.
struct alignas(kMaxWordBytes) Pattern {
  std::array<std::byte, kMaxWordBytes> bytes{};

  static Pattern repeating(const std::byte* element, int element_bytes);
};

// Tuning, unmeasured: four independent loads per thread cover DRAM latency at half occupancy, and
// small blocks spread a small call over more multiprocessors.
inline constexpr int kMoveThreads = 128;
inline constexpr int kWordsPerThread = 4;
inline constexpr int kChunksPerThread = 2;

// A misaligned run of at least this many words is worth realigning. In a shorter one, the head and
// the tail are most of the chunks.
inline constexpr int64_t kMinRealignedWords = 24;

struct MovePlan {
  Walk walk;
  std::byte* dense;
  std::byte* table;
  Readable source;   // the storage that is read from
  Pattern constant;  // what a read yields for a bad index, or a write stores if `dense` is null
  Direction direction;
  Gate gate;
  int word_bytes;               // divides every address, stride and length here
  int64_t realigned_run_bytes;  // if not 0, an item is a 16-byte chunk of a run, and not a word
  bool narrow;
  Grid grid;
};

// Rearranges `space`. Empty if it has too many axes. The gate is left at kNone.
std::optional<MovePlan> plan_move(IndexedSpace& space, Direction direction, Readable source,
                                  const Pattern& constant);

}  // namespace surefoot::kernels
