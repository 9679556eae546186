#include "kernels/copies/copy.h"

#include <algorithm>
#include <span>

namespace surefoot::kernels::copies {
namespace {

// Whether the map still holds if each element of the axis is taken for several.
bool is_scalable(const CopyAxis& axis, Edge edge) {
  return axis.is_plain() || edge == Edge::kFill || edge == Edge::kWrap;
}

// The first coordinate at which the map changes its formula, or the size.
int64_t first_bend(const CopyAxis& axis) {
  const int64_t bend = axis.lead > 0 ? axis.lead : axis.lead + axis.source_size;
  return bend > 0 ? std::min(bend, axis.size) : axis.size;
}

}  // namespace

void Copy::add(CopyAxis axis) {
  if (!axis.is_plain() && first_bend(axis) == axis.size) {
    const auto map = AxisMap<int64_t>::of(edge, axis.lead, axis.source_size);
    if (map(0) < 0) {  // nothing of the source is left
      axes[0] = {words() * axis.size, word_bytes, 0, 0};
      rank = 1;
      return;
    }
    const bool is_inside = axis.lead <= 0 && -axis.lead < axis.source_size;
    source += map(0) * axis.stride_bytes;
    axis = CopyAxis::plain(axis.size, (is_inside ? 1 : map.slope) * axis.stride_bytes);
  }
  if (axis.size == 1) return;
  if (rank != 0 && axes[rank - 1].is_plain() && is_scalable(axis, edge)) {
    CopyAxis& inner = axes[rank - 1];
    if (axis.stride_bytes == inner.size * inner.stride_bytes) {
      inner = {axis.size * inner.size, inner.stride_bytes, axis.source_size * inner.size,
               axis.lead * inner.size};
      return;
    }
  }
  axes[rank++] = axis;
}

void Copy::widen() {
  CopyAxis& inner = axes[0];
  if (rank == 0 || inner.stride_bytes != word_bytes || !is_scalable(inner, edge)) return;
  Alignment alignment;
  alignment.add(source).add(target);
  alignment.add((inner.size | inner.source_size | inner.lead) * word_bytes);
  for (int a = 1; a < rank; ++a) alignment.add(axes[a].stride_bytes);
  const int factor = std::max(alignment.word_bytes() / word_bytes, 1);
  word_bytes *= factor;
  inner = {inner.size / factor, word_bytes, inner.source_size / factor, inner.lead / factor};
  if (inner.size == 1 && inner.is_plain()) std::shift_left(axes, axes + rank--, 1);
}

int64_t Copy::words() const {
  int64_t count = 1;
  for (const CopyAxis& axis : std::span(axes, rank)) count *= axis.size;
  return count;
}

std::optional<std::pair<Copy, Copy>> Copy::split(const Tuning& tuning) const {
  const auto is_long = [](const CopyAxis& axis) { return axis.source_size > 1 << kLaunchBits; };
  if (words() <= max_launch_items(tuning) && std::none_of(axes, axes + rank, is_long)) return {};

  // Only the outermost axis leaves both targets dense. Cuts at its bends leave it plain.
  const CopyAxis outer = axes[rank - 1];
  int64_t cut = first_bend(outer);
  if (cut == outer.size) cut = static_cast<int64_t>(std::bit_ceil<uint64_t>(outer.size) / 2);
  const auto part = [&](int64_t begin, int64_t end) {
    Copy copy = *this;
    --copy.rank;
    copy.target += begin * copy.words() * word_bytes;
    copy.add({end - begin, outer.stride_bytes, outer.source_size, outer.lead - begin});
    return copy;
  };
  return std::pair(part(0, cut), part(cut, outer.size));
}

}  // namespace surefoot::kernels::copies
