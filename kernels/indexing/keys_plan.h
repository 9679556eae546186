// The input of a sort, for the sorted scatter and the segment ops. Making it checks the indices.
#pragma once

#include "kernels/indexing/space.h"
#include "kernels/sort/sort_plan.h"

namespace surefoot::kernels::indexing {

inline constexpr uint32_t kNoRow = UINT32_MAX;

// What goes with a key, as the row that it stands for.
enum class KeyedRow : uint8_t { kDirectOffset, kLastIndex };

// An item's key is its offset in the table. With an index that is skipped, it is sort.no_key, and
// the row is kNoRow.
struct KeysPlan {
  Walk walk;
  SortPlan sort;
  KeyedRow row = KeyedRow::kDirectOffset;
};

}  // namespace surefoot::kernels::indexing
