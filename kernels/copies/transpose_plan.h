// The copy for a source whose innermost axis is not the target's. A block reads a tile of those two
// axes in the source's order, and writes it from shared memory in the target's.
#pragma once

#include <optional>

#include "kernels/common/fast_divisor.h"
#include "kernels/common/grid.h"
#include "kernels/copies/copy.h"

namespace surefoot::kernels::copies {

inline constexpr int kTransposeThreads = 256;
inline constexpr int kTileBytes = 8192;
// Bounds what the padding of its rows adds to a tile in shared memory.
inline constexpr int kTilePaddingBytes = 512;

// One side of a tile, as one of the two passes sees it.
struct TileSide {
  int64_t stride_bytes;
  int shared_stride_bytes;
};

// How a block covers its tile, to read or to write it. A thread takes the same place in each of
// several equal slices, which lie along one side. `fast` is the side along which lanes are
// adjacent.
struct TilePass {
  TileSide fast;
  TileSide slow;
  bool is_wide;     // whether a thread takes 16 bytes along `fast` at a time, or a word
  int lane_bits;    // of a thread's number, those that count along `fast`
  bool steps_fast;  // whether the slices lie along `fast`
  int step_bits;    // a slice's extent on that side
};

// An axis of the grid of tiles.
struct TileAxis {
  FastDivisor size;
  int64_t source_stride_bytes;
  int64_t target_stride_bytes;
};

struct TransposePlan {
  std::byte* target;
  const std::byte* source;
  int word_bytes;
  // Of the target's innermost axis, and of the source's.
  int32_t sizes[2];
  int side_bits[2];
  TilePass read;
  TilePass write;
  Grid grid;
  int rank;
  TileAxis axes[kLaunchBits];  // those two, and then the rest
};

// Empty if `copy`, which fits one launch, is no transpose, or would leave its tiles mostly empty.
std::optional<TransposePlan> plan_transpose(const Copy& copy, const Tuning& tuning);

}  // namespace surefoot::kernels::copies
