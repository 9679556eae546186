// Scatter-reduce in one launch: deterministic, for any type and operation, and rounded once.
//
// Rows that differ in a kept coordinate of the table cannot share a target, so they fall into
// groups: the rows of a scatter along the last dimension, or all of an index_add. A block takes
// several short groups, or one partition of a long one: the targets that are equal modulo the
// number of partitions. It reads its groups' indices, sorts its own in shared memory, and reduces
// the runs. No two blocks share a target, so there are no atomics and no scratch.
#pragma once

#include <optional>

#include "kernels/indexing/scatter/runs.h"

namespace surefoot::kernels::indexing {

// Fixed, so that the order of a run's sum depends on its length alone. Up to kShortRunRows, it is
// summed in order. A longer one is cut into kStrands equal parts, whose totals are added in pairs.
inline constexpr int kShortRunRows = 32;
inline constexpr int kStrands = 32;

inline constexpr int kMaxPartitionLanes = 16;
inline constexpr int kPartitionThreads = kStrands * kMaxPartitionLanes;

// With their words and the strands' totals, a block fits the 64 KB of the smallest GPU.
inline constexpr int kMaxGroupRows = 1 << 13;

// At least what the kernel declares, besides its words, if a lane takes `vector` elements.
constexpr int partition_static_bytes(int vector) {
  return kPartitionThreads * (std::max(4 * vector, 8) + 4) + 1024;
}

// A word is a row's key among its partition's, above its place in its group. Padding sorts last.
inline constexpr uint32_t kPaddingWord = UINT32_MAX;

struct PartitionedPlan {
  Walk walk;  // over the rows, group after group. Its table offsets are keys within a group.
  int64_t group_strides_bytes[kMaxWalkRank];  // in the table, along the walk's axes
  int64_t key_bytes;
  bool keys_are_entries;  // there is one group and one list, whose nth entry is the nth row's key
  const std::byte* source;
  std::byte* table;
  Dtype dtype;
  Reduction reduction;
  Row row;  // with at most kMaxPartitionLanes
  Spread spread;
  uint32_t groups;
  uint32_t group_rows;
  int place_bits;          // a group has 2^place_bits words, padding included
  uint32_t block_groups;   // 1 if there are several partitions
  FastDivisor tiles;       // of the columns. The lowest digit of a block's number.
  FastDivisor partitions;  // the next digit
  Grid grid;

  SUREFOOT_HOST_DEVICE uint32_t block_words() const { return block_groups << place_bits; }
  SUREFOOT_HOST_DEVICE bool takes_whole_groups() const {
    return partitions.value() == 1 && group_rows <= kPartitionThreads;
  }
};

// Empty if a group is too long, or its keys too wide, for shared memory.
// Without `has_groups`, two coordinates of the table may be one address.
std::optional<PartitionedPlan> plan_partitioned(IndexedSpace space, Dtype dtype,
                                                const Reduction& reduction, bool has_groups,
                                                const DeviceLimits& limits, const Tuning& tuning);

}  // namespace surefoot::kernels::indexing
