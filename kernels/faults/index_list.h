// An index tensor, with the rule that its values must keep.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/common/fast_divisor.h"
#include "kernels/common/integers.h"
#include "kernels/faults/fingerprint.h"
#include "kernels/faults/slot.h"

namespace surefoot::kernels {

inline constexpr int kMaxIndexRank = 6;
inline constexpr int kMaxIndexLists = 6;

// What an entry that is skipped resolves to.
inline constexpr int64_t kNoIndex = -1;

enum class IndexType : uint8_t {
  kInt64,
  kInt32,
  kUInt8,
  kMask,  // bytes, where true reads as 0 and false as kNoIndex
};

enum class Negatives : uint8_t { kReject, kWrap };

// Where the entries of a tensor lie, with its dimensions coalesced. With more than one dimension,
// there are at most kMaxNarrowOffset entries.
struct EntryLayout {
  int rank = 1;
  int64_t entries = 0;
  FastDivisor sizes[kMaxIndexRank];     // the first is not used
  int64_t strides[kMaxIndexRank] = {};  // in entries

  SUREFOOT_HOST_DEVICE int64_t offset_of(int64_t position) const {
    int64_t offset = 0;
    SUREFOOT_KEEP_ROLLED
    for (int d = rank - 1; d > 0; --d) {
      const auto [outer, inner] = sizes[d].divmod(static_cast<uint32_t>(position));
      offset += inner * strides[d];
      position = outer;
    }
    return offset + position * strides[0];
  }
};

// Its entries are the distinct ones, in row-major order: broadcast dimensions are left out.
struct IndexList : EntryLayout {
  const std::byte* data = nullptr;
  int64_t bound = 0;    // good values are in [-wrap, bound)
  int64_t wrap = 0;     // added to a negative value: `bound`, or 0 to reject it
  int64_t ignored = 0;  // if `ignores`, a value that is neither used nor bad
  bool ignores = false;
  bool bad_is_zero = false;  // a bad entry acts as 0. If not, it is skipped.
  bool ascending = false;    // bag offsets: the first is 0, and none is below its predecessor
  IndexType type = IndexType::kInt64;
  uint8_t id = 0;  // its place among the call's lists

  // The values stored at each of `offsets`, all loaded before any is used.
  template <class Offset, int kCount>
  SUREFOOT_HOST_DEVICE void load(const Offset (&offsets)[kCount], int64_t (&raw)[kCount]) const {
    if (type == IndexType::kInt64) {
      load_as<int64_t>(offsets, raw);
    } else if (type == IndexType::kInt32) {
      load_as<int32_t>(offsets, raw);
    } else {
      load_as<uint8_t>(offsets, raw);
      if (type == IndexType::kUInt8) return;
      for (int64_t& value : raw) value = value != 0 ? 0 : kNoIndex;
    }
  }

  SUREFOOT_HOST_DEVICE int64_t load(int64_t offset) const {
    const int64_t offsets[1] = {offset};
    int64_t raw[1];
    load(offsets, raw);
    return raw[0];
  }

  // Whether it is a plain run of int64 that can be checked two entries to a load.
  SUREFOOT_HOST_DEVICE bool is_packed() const {
    return type == IndexType::kInt64 && rank == 1 && strides[0] == 1 && !ignores && !ascending &&
           reinterpret_cast<uintptr_t>(data) % (2 * sizeof(int64_t)) == 0;
  }

  // All 64 bits are tested, so the caller may narrow `raw` once this holds.
  SUREFOOT_HOST_DEVICE bool in_range(int64_t raw) const { return raw >= -wrap && raw < bound; }

  SUREFOOT_HOST_DEVICE bool is_ignored(int64_t raw) const { return ignores && raw == ignored; }

  // The index in [0, bound) that `raw` stands for, or kNoIndex. Sets `bad` if it breaks the rule.
  SUREFOOT_HOST_DEVICE int64_t resolve(int64_t raw, bool& bad) const {
    if (is_ignored(raw)) return kNoIndex;
    bad |= !in_range(raw);
    if (!in_range(raw)) return bad_is_zero ? 0 : kNoIndex;
    return raw + (raw < 0 ? wrap : 0);
  }

  // The checked loader for a kernel that walks the entries in order.
  SUREFOOT_HOST_DEVICE int64_t index_at(int64_t position, bool& bad) const {
    return resolve(load(offset_of(position)), bad);
  }

  // Whether the entry at `position`, which holds `raw`, breaks any part of the rule.
  SUREFOOT_HOST_DEVICE bool is_bad(int64_t position, int64_t raw) const {
    if (!in_range(raw)) return !is_ignored(raw);
    if (!ascending) return false;
    return position == 0 ? raw != 0 : raw < load(offset_of(position - 1));
  }

 private:
  template <class T, class Offset, int kCount>
  SUREFOOT_HOST_DEVICE void load_as(const Offset (&offsets)[kCount], int64_t (&raw)[kCount]) const {
    for (int i = 0; i < kCount; ++i) raw[i] = reinterpret_cast<const T*>(data)[offsets[i]];
  }
};

struct IndexLists {
  int count = 0;
  IndexList lists[kMaxIndexLists];

  SUREFOOT_HOST_DEVICE const IndexList& operator[](int i) const { return lists[i]; }

  int64_t entries() const {
    int64_t total = 0;
    for (int i = 0; i < count; ++i) total += lists[i].entries;
    return total;
  }
};

SUREFOOT_HOST_DEVICE FaultReport empty_tally(const IndexList& list) {
  return {0, list.id, 0, INT64_MAX, 0, INT64_MAX, INT64_MIN, 0};
}

// Adds the bad entries among `first`, `first + step`, and so on up to `end`. What `tally` already
// has lies before them.
SUREFOOT_HOST_DEVICE void add_to_tally(const IndexList& list, int64_t first, int64_t end,
                                       int64_t step, FaultReport& tally) {
  SUREFOOT_KEEP_ROLLED
  for (int64_t position = first; position < end; position += step) {
    const int64_t raw = list.load(list.offset_of(position));
    if (!list.is_bad(position, raw)) continue;
    if (tally.count++ == 0) {
      tally.first_position = position;
      tally.first_value = raw;
    }
    tally.lowest = raw < tally.lowest ? raw : tally.lowest;
    tally.highest = raw > tally.highest ? raw : tally.highest;
  }
}

// Of the entries `first`, `first + step` and so on.
SUREFOOT_HOST_DEVICE uint64_t fingerprint_of(const IndexList& list, int64_t first, int64_t step) {
  uint64_t sum = 0;
  SUREFOOT_KEEP_ROLLED
  for (int64_t position = first; position < list.entries; position += step) {
    sum += fingerprint_of(list.load(list.offset_of(position)));
  }
  return sum;
}

}  // namespace surefoot::kernels
