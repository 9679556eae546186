// The one description that every indexing op is lowered to.
//
// For each point p of a box, an element on the direct side is paired with one in the table:
//
//   direct + Σ p[d]·axes[d].direct
//   table + Σ p[d]·axes[d].table + Σ steps[k]·lists[k][Σ p[d]·axes[d].index[k]]
//
// A read copies table to direct, and a write or a reduction goes the other way.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/common/alignment.h"
#include "kernels/common/fast_divisor.h"
#include "kernels/common/tuning.h"
#include "kernels/faults/index_list.h"

namespace surefoot::kernels::indexing {

struct Axis {
  int64_t size;
  int64_t direct;                 // bytes
  int64_t table;                  // bytes
  int64_t index[kMaxIndexLists];  // entries

  bool is_indexed() const;
};

struct IndexedSpace {
  // Axes of size 1 are dropped, so a box with more would have 2^64 points.
  static constexpr int kMaxAxes = 64;

  std::byte* direct = nullptr;  // null if a write stores a constant
  std::byte* table = nullptr;
  int element_bytes = 0;
  IndexLists lists;
  int64_t steps[kMaxIndexLists] = {};  // bytes
  int rank = 0;
  Axis axes[kMaxAxes];  // outermost first; none is empty

  void add(const Axis& axis);
  Axis remove(int axis);

  // Puts the axes in the order of memory, so that neighbouring threads touch neighbouring bytes.
  void sort_axes();

  // Merges neighbouring axes that step as one. An expanded index's axes become one long row.
  void coalesce();

  // Takes in every address, stride and step.
  Alignment alignment() const;
};

inline constexpr int kMaxWalkRank = 8;

// The form in which a kernel takes a space: a flat item number, to be split into coordinates.
struct Walk {
  int64_t items = 1;
  int rank = 0;  // at least 1; innermost first
  FastDivisor sizes[kMaxWalkRank];
  int64_t direct[kMaxWalkRank] = {};
  int64_t table[kMaxWalkRank] = {};
  int64_t index[kMaxIndexLists][kMaxWalkRank] = {};
  int64_t steps[kMaxIndexLists] = {};
  IndexLists lists;

  // Appends an outer axis. Returns false if there is no room.
  bool add(const Axis& axis);

  int64_t last_direct_offset() const;
  int64_t last_table_offset() const;  // for good indices

  // Whether 32 bits hold every item, index and offset, except the product of index and step.
  bool is_narrow() const;
};

// Empty if the space has too many axes. `innermost`, if given, goes inside them all.
std::optional<Walk> walk_of(const IndexedSpace& space, const Axis* innermost = nullptr);

// The cheaper of the two gates that make a write all or nothing, for a kernel of `blocks`.
Gate gate_for(const IndexLists& lists, const Tuning& tuning, int64_t blocks = 1);

}  // namespace surefoot::kernels::indexing
