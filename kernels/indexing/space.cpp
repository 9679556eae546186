#include "kernels/indexing/space.h"

#include <algorithm>
#include <span>

namespace surefoot::kernels::indexing {
namespace {

bool steps_as_one(const Axis& outer, const Axis& inner) {
  const auto continues = [&](int64_t outer_stride, int64_t inner_stride) {
    return outer_stride == inner.size * inner_stride;
  };
  return continues(outer.direct, inner.direct) && continues(outer.table, inner.table) &&
         std::ranges::equal(outer.index, inner.index, continues);
}

int64_t last_offset(const Walk& walk, const int64_t* strides) {
  int64_t offset = 0;
  for (int d = 0; d < walk.rank; ++d) offset += (walk.sizes[d].value() - 1) * strides[d];
  return offset;
}

}  // namespace

bool Axis::is_indexed() const {
  return std::ranges::any_of(index, [](int64_t stride) { return stride != 0; });
}

void IndexedSpace::add(const Axis& axis) {
  if (axis.size != 1) axes[rank++] = axis;
}

Axis IndexedSpace::remove(int axis) {
  const Axis removed = axes[axis];
  std::copy(axes + axis + 1, axes + rank--, axes + axis);
  return removed;
}

void IndexedSpace::sort_axes() {
  // The direct side sets the order unless it is broadcast, when only the table has one.
  const bool by_direct =
      std::all_of(axes, axes + rank, [](const Axis& axis) { return axis.direct != 0; });
  const auto reach = [&](const Axis& axis) {
    if (by_direct) return axis.direct;
    if (axis.table != 0) return axis.table;
    int64_t bytes = 0;
    for (int k = 0; k < lists.count; ++k)
      bytes = std::max(bytes, axis.index[k] != 0 ? steps[k] : 0);
    return bytes;
  };
  for (int d = 1; d < rank; ++d) {  // stable, and unlike std::stable_sort it does not allocate
    for (int e = d; e > 0 && reach(axes[e - 1]) < reach(axes[e]); --e) {
      std::swap(axes[e - 1], axes[e]);
    }
  }
}

void IndexedSpace::coalesce() {
  for (int d = rank - 1; d > 0; --d) {
    if (!steps_as_one(axes[d - 1], axes[d])) continue;
    axes[d].size *= axes[d - 1].size;
    remove(d - 1);
  }
}

Alignment IndexedSpace::alignment() const {
  Alignment result;
  result.add(direct).add(table);
  for (const Axis& axis : std::span(axes, rank)) result.add(axis.direct).add(axis.table);
  for (int k = 0; k < lists.count; ++k) result.add(steps[k]);
  return result;
}

bool Walk::add(const Axis& axis) {
  if (rank == kMaxWalkRank) return false;
  items *= axis.size;
  sizes[rank] = FastDivisor(axis.size);
  direct[rank] = axis.direct;
  table[rank] = axis.table;
  for (int k = 0; k < lists.count; ++k) index[k][rank] = axis.index[k];
  ++rank;
  return true;
}

int64_t Walk::last_direct_offset() const { return last_offset(*this, direct); }

int64_t Walk::last_table_offset() const {
  int64_t offset = last_offset(*this, table);
  for (int k = 0; k < lists.count; ++k)
    offset += std::max<int64_t>(lists[k].bound - 1, 0) * steps[k];
  return offset;
}

bool Walk::is_narrow() const {
  int64_t largest = std::max(last_direct_offset(), last_offset(*this, table));
  for (int k = 0; k < lists.count; ++k) {
    largest = std::max({largest, last_offset(*this, index[k]), lists[k].bound, steps[k]});
  }
  return items <= kMaxNarrowOffset && largest <= UINT32_MAX;
}

std::optional<Walk> walk_of(const IndexedSpace& space, const Axis* innermost) {
  std::optional<Walk> walk(std::in_place);
  walk->lists = space.lists;
  std::ranges::copy(space.steps, walk->steps);
  bool fits = innermost == nullptr || walk->add(*innermost);
  for (int d = space.rank - 1; d >= 0; --d) fits = fits && walk->add(space.axes[d]);
  if (walk->rank == 0) walk->add({1, 0, 0, {}});
  if (!fits) walk.reset();
  return walk;
}

Gate gate_for(const IndexLists& lists, const Tuning& tuning, int64_t blocks) {
  int64_t entries = 0;
  for (int k = 0; k < lists.count; ++k)
    entries += lists[k].entries * (lists[k].is_packed() ? 1 : 2);
  const int64_t most = tuning.check_max_entries_per_block;
  const bool is_cheap = entries <= most && entries * blocks <= most * tuning.check_max_blocks;
  return is_cheap ? Gate::kSelfCheck : Gate::kFailureFlag;
}

}  // namespace surefoot::kernels::indexing
