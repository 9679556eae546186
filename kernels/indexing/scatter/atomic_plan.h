// Scatter-reduce with atomics: one launch, in no fixed order.
#pragma once

#include <optional>
#include <variant>

#include "kernels/indexing/scatter/reduction.h"

namespace surefoot::kernels::indexing {

inline constexpr int kAtomicThreads = 128;
inline constexpr int kBinnedThreads = 512;
inline constexpr int kBinnedTurnItems = kBinnedThreads * kSinglesPerThread;
inline constexpr int kMaxBinnedBytes = 32 * 1024;

struct AtomicOperands {
  Walk walk;  // over the rows
  const std::byte* direct;
  std::byte* table;
  Dtype dtype;          // of the direct side. For a sum, the table has its accumulator's type.
  Reduction reduction;  // the table's old value always takes part
};

// Rows that are one element. With no direct side, each is 1.
struct AtomicSinglesPlan : AtomicOperands {
  int bins;          // if not 0, the table's elements and gaps, of which each block has a copy
  int copies;        // of the bins, among which a block's warps are dealt
  int thread_items;  // in a turn
  Grid grid;
  // If not 0, a block takes this many items, and they alone can reach its `bins` of the table. That
  // has the direct side's type, and no gaps.
  int64_t block_items = 0;

  int64_t blocks() const { return grid.blocks; }
};

// The part of a row that a lane takes at a time.
enum class Cell : uint8_t {
  kElement,
  kQuad,    // one atomic of four floats, from a source that is aligned to four of its own type
  kSpread,  // for a long row that has no quads
};

struct AtomicRowsPlan : AtomicOperands {
  bool narrow;
  Cell cell;
  Row row;  // its columns are cells
  Spread spread;
  int rows_per_warp;
  FastDivisor tile;  // the columns that a block takes
  Grid grid;
  unsigned column_blocks;  // the grid's second dimension

  int64_t blocks() const { return int64_t{grid.blocks} * column_blocks; }
};

using AtomicPlan = std::variant<AtomicRowsPlan, AtomicSinglesPlan>;

// A sum of a half type in which each block has a slice of the table to itself, as it can along a
// last dimension. Empty unless the slices fit shared memory, and their items pay for them.
std::optional<AtomicSinglesPlan> plan_owned_bins(IndexedSpace space, int64_t table_elements,
                                                 Dtype dtype, const Reduction& reduction,
                                                 const DeviceLimits& limits, const Tuning& tuning);

// Rearranges `space`. Empty if it has too many axes.
std::optional<AtomicPlan> plan_atomic(IndexedSpace& space, Dtype dtype, const Reduction& reduction,
                                      const DeviceLimits& limits, const Tuning& tuning);

}  // namespace surefoot::kernels::indexing
