// The indexed move: copies between the direct side and the table, in words of no particular type.
#pragma once

#include <optional>

#include "kernels/common/grid.h"
#include "kernels/common/pattern.h"
#include "kernels/indexing/space.h"

namespace surefoot::kernels::indexing {

enum class MoveDirection : uint8_t { kRead, kWrite };

// Unmeasured: four independent loads per thread cover DRAM latency at half occupancy, and
// small blocks spread a small call over more multiprocessors.
inline constexpr int kMoveThreads = 128;
inline constexpr int kWordsPerThread = 4;
inline constexpr int kVectorsPerThread = 2;
inline constexpr int kRepeatsPerThread = 8;

// An outer axis along which no index changes, as in x[:, columns]. Where words are small, locating
// one costs more than moving it, so a thread locates once and moves a word in each of several rows.
struct RepeatedAxis {
  uint32_t size = 0;  // 0 if the plan has none
  uint32_t direct_bytes = 0;
  uint32_t table_bytes = 0;
};

struct MovePlan {
  Walk walk;
  std::byte* direct;
  std::byte* table;
  Readable source;  // the storage that is read from
  Pattern
      constant;  // what a read yields from an empty table, or a write stores if `direct` is null
  MoveDirection direction;
  int word_bytes;               // divides every address, stride and length here
  int64_t realigned_run_bytes;  // if not 0, an item is a 16-byte vector of a run, and not a word
  RepeatedAxis repeat;  // the walk's outermost axis steps through it, kRepeatsPerThread at a time
  bool narrow;
  Grid grid;                 // a block for each tile
  unsigned checking_blocks;  // those that share the tiles if each must first read every index
};

// Rearranges `space`. Empty if it has too many axes.
std::optional<MovePlan> plan_move(IndexedSpace& space, MoveDirection direction, Readable source,
                                  const Pattern& constant, const Tuning& tuning);

}  // namespace surefoot::kernels::indexing
