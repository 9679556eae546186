// What the two scatter-reduce primitives share: the operation, and how lanes cover a row.
#pragma once

#include <algorithm>
#include <bit>

#include "kernels/common/dtype.h"
#include "kernels/common/grid.h"
#include "kernels/indexing/space.h"

namespace surefoot::kernels::inline indexing {

enum class Reduce : uint8_t { kSum, kMean, kProduct, kMin, kMax, kLast };

struct Reduction {
  Reduce op = Reduce::kSum;
  bool include_self = true;  // whether the table's old value takes part
  double alpha = 1;          // scales a sum of floating values
  int64_t integer_alpha = 1;
};

// The axis along which no index changes. A group of lanes covers it, `vector` elements to a lane.
struct Row {
  int vector = 1;
  int lanes_log2 = 0;
  int64_t columns = 1;  // in vectors
  int64_t dense_column_bytes = 0;
  int64_t table_column_bytes = 0;

  Row() = default;
  Row(const Axis& axis, int vector)
      : vector(vector),
        columns(axis.size / vector),
        dense_column_bytes(axis.dense * vector),
        table_column_bytes(axis.table * vector) {
    lanes_log2 = std::bit_width<uint64_t>(std::min<int64_t>(columns, kWarpSize) - 1);
  }

  SUREFOOT_HOST_DEVICE int lanes() const { return 1 << lanes_log2; }
};

inline constexpr Axis kNoRowAxis{1, 0, 0, {}};

// The most elements of `row` that one access can hold. `space` no longer has that axis.
inline int widest_vector(const IndexedSpace& space, const Axis& row) {
  const int element = space.element_bytes;
  if (row.dense != element || row.table != element) return 1;
  return std::max(space.alignment().add(row.size * element).word_bytes() / element, 1);
}

}  // namespace surefoot::kernels::inline indexing
