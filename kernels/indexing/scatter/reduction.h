// What the scatter-reduce primitives share: the operation, and how lanes cover a row.
#pragma once

#include <algorithm>
#include <bit>

#include "kernels/common/dtype.h"
#include "kernels/common/grid.h"
#include "kernels/indexing/space.h"

namespace surefoot::kernels::indexing {

enum class Reduce : uint8_t { kSum, kMean, kProduct, kMin, kMax, kLast };

struct Reduction {
  Reduce op = Reduce::kSum;
  bool include_self = true;  // whether the table's old value takes part
  double alpha = 1;          // scales a sum of floating values
  int64_t integer_alpha = 1;

  bool needs_counts() const { return op == Reduce::kMean || !include_self; }
};

constexpr bool is_linear(Reduce op) { return op == Reduce::kSum || op == Reduce::kMean; }

// The axis along which no index changes. A group of lanes covers it, `vector` elements to a lane.
struct Row {
  int vector = 1;
  int lanes_log2 = 0;
  int64_t columns = 1;  // in vectors
  int64_t direct_column_bytes = 0;
  int64_t table_column_bytes = 0;

  Row() = default;
  Row(const Axis& axis, int vector)
      : vector(vector),
        columns(axis.size / vector),
        direct_column_bytes(axis.direct * vector),
        table_column_bytes(axis.table * vector) {
    lanes_log2 = std::bit_width<uint64_t>(std::min<int64_t>(columns, kWarpSize) - 1);
  }

  SUREFOOT_HOST_DEVICE int lanes() const { return 1 << lanes_log2; }
};

// Of a turn, where rows are single elements.
inline constexpr int kSinglesPerThread = 4;
inline constexpr int kSinglesPerWarp = kSinglesPerThread * kWarpSize;

inline constexpr int kSpreadElements = 4;

// A row that wide accesses cannot take is cut into quarters, and a lane takes one element of each.
// Accesses still coalesce, and the work on indices is shared. A quarter that would stick out is
// pulled back, so every lane may read all its elements, but it writes only those that it owns.
struct Spread {
  struct Quarter {
    int64_t direct_bytes;
    int64_t table_bytes;
    int64_t first_column;  // those before it belong to an earlier quarter
  } quarters[kSpreadElements] = {};
  bool is_cut = false;

  // Returns the row, whose columns are those of one quarter.
  Row cut(const Axis& axis) {
    Row row({ceil_div<int64_t>(axis.size, kSpreadElements), axis.direct, axis.table, {}}, 1);
    row.vector = kSpreadElements;
    is_cut = true;
    for (int i = 0; i < kSpreadElements; ++i) {
      const int64_t start = std::min(i * row.columns, axis.size - row.columns);
      quarters[i] = {start * axis.direct, start * axis.table, i * row.columns - start};
    }
    return row;
  }
};

inline constexpr Axis kNoRowAxis{1, 0, 0, {}};

// The most elements of `row` that one access can hold. `space` no longer has that axis.
inline int widest_vector(const IndexedSpace& space, const Axis& row) {
  const int element = space.element_bytes;
  if (row.direct != element || row.table != element) return 1;
  return std::max(space.alignment().add(row.size * element).word_bytes() / element, 1);
}

}  // namespace surefoot::kernels::indexing
