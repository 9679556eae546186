// A stable radix sort over only the bits that the keys use, lowest digit first.
// CUB sorts long lists, and those that fit one block. Between them a sort is mostly launches, and
// ours has fewer. A pass counts the digits of each tile, and then places each tile's entries. The
// kernel that makes the keys counts for the first pass, and each block adds up the counts for
// itself, so 18-bit keys take three more launches. docs/dev/kernels.md compares the two.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "kernels/common/integers.h"
#include "kernels/common/tuning.h"

namespace surefoot::kernels {

inline constexpr int kSortThreads = 256;
inline constexpr int kSortItems = 8;  // for each thread
inline constexpr int kSortTile = kSortThreads * kSortItems;
inline constexpr int kMaxDigitBits = 9;

// Every buffer holds whole tiles. The entries that fill the last one stay at the end.
inline constexpr uint32_t kPaddingKey = UINT32_MAX;

struct SortPlan {
  uint32_t no_key = 0;  // the highest key, for entries that belong to no group
  int tiles = 0;
  int passes = 0;
  int digit_bits = 0;
  bool uses_cub = false;

  constexpr int digits() const { return 1 << digit_bits; }
  constexpr uint32_t digit(uint32_t key, int pass) const {
    return key >> pass * digit_bits & (digits() - 1);
  }
  constexpr int64_t padded_entries() const { return int64_t{tiles} * kSortTile; }
  constexpr int64_t num_counts() const { return int64_t{tiles} * digits(); }
};

constexpr int key_bits(uint32_t no_key) { return static_cast<int>(std::bit_width(no_key | 1)); }

// There is at least one entry.
constexpr SortPlan plan_sort(int64_t entries, uint32_t no_key, const Tuning& tuning) {
  const int passes = ceil_div(key_bits(no_key), kMaxDigitBits);
  return {no_key, static_cast<int>(ceil_div<int64_t>(entries, kSortTile)), passes,
          ceil_div(key_bits(no_key), passes),
          entries <= tuning.sort_max_cub_block_entries || entries >= tuning.sort_min_cub_entries};
}

struct SortBuffers {
  uint32_t* keys = nullptr;
  uint32_t* values = nullptr;
};

struct SortPairs {
  SortPlan plan;
  SortBuffers input;
  SortBuffers spare;
  uint32_t* scratch = nullptr;  // CUB's, or our counts, as [tiles, digits]
  size_t scratch_bytes = 0;
};

}  // namespace surefoot::kernels
