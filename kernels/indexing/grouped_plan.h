// Scatter-reduce by sorting: deterministic, for any type and operation, and rounded once.
//
// One kernel checks the indices and gives each source row its target as a key. CUB sorts the pairs.
// Then groups of lanes reduce fixed chunks of the sorted list, so that a hot key costs no more than
// any other. A run that crosses a chunk's edge leaves a partial result there. The partial results
// form a sorted list 16 times shorter, which the same kernel reduces in the next pass.
#pragma once

#include <optional>

#include "kernels/indexing/reduction.h"

namespace surefoot::kernels::inline indexing {

inline constexpr uint32_t kNoRow = UINT32_MAX;
inline constexpr int kKeyThreads = 256;
inline constexpr int kRunThreads = 128;
inline constexpr int kSpreadElements = 4;

// Fixed, so that the order of a sum depends on the indices alone, and not on the device.
inline constexpr int kRunChunk = 32;

struct KeysPlan {
  Walk walk;  // over the rows, with strides in units, so that its offsets are keys and row numbers
  uint32_t no_key;  // for a bad or ignored index; sorts last
  Grid grid;
};

// One pass over a sorted list. An entry is a source row, or in later passes a partial result.
struct RunsPlan {
  struct Entries {
    uint32_t* keys = nullptr;
    uint32_t* rows = nullptr;           // of the source, or kNoRow. Null for partial results.
    uint32_t* counts = nullptr;         // of the rows in a partial result, which may be 0
    const std::byte* scales = nullptr;  // optional factors, in the accumulator's type
    int32_t size = 0;
  };

  Entries entries;
  const std::byte* source;
  int64_t source_unit_bytes;
  std::byte* table;
  int64_t table_unit_bytes;
  Dtype dtype;
  Reduction reduction;
  Row row;

  Entries partial_entries;  // two for each chunk; none if there is only one chunk
  std::byte* partial_values = nullptr;

  int32_t chunks() const { return ceil_div<int64_t>(entries.size, kRunChunk); }
  int32_t num_partials() const { return chunks() > 1 ? 2 * chunks() : 0; }
  int64_t partial_bytes() const {
    return row.columns * row.vector * size_of(accumulator_of(dtype));
  }
};

struct GroupedPlan {
  KeysPlan keys;
  int key_bits;
  RunsPlan runs;  // the first pass. The backend fills in the scratch pointers.
};

// Rearranges `space`. Empty if it has too many axes, 2^31 rows, or rows that lie 2^32 units apart.
std::optional<GroupedPlan> plan_grouped(IndexedSpace& space, Dtype dtype,
                                        const Reduction& reduction);

// The pass that reduces the partial results of `pass`.
RunsPlan next_pass(const RunsPlan& pass);

}  // namespace surefoot::kernels::inline indexing
