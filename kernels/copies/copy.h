// What a clone, a roll and a padding all lower to: a dense target, each element of which comes from
// a strided source through a map on every axis.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "kernels/common/pattern.h"
#include "kernels/common/tuning.h"
#include "kernels/copies/axis_map.h"

namespace surefoot::kernels::copies {

// One launch has at most 2^kLaunchBits elements, so its coordinates fit 32 bits. An axis has two or
// more, so that also bounds the rank.
inline constexpr int kLaunchBits = 30;

inline int64_t max_launch_items(const Tuning& tuning) {
  return std::min(tuning.copy_max_launch_kibi_items << 10, int64_t{1} << kLaunchBits);
}

struct CopyAxis {
  int64_t size;          // in the target
  int64_t stride_bytes;  // in the source
  int64_t source_size;
  int64_t lead;  // as in AxisMap

  static CopyAxis plain(int64_t size, int64_t stride_bytes) {
    return {size, stride_bytes, size, 0};
  }

  bool is_plain() const { return lead == 0 && source_size == size; }
};

struct Copy {
  std::byte* target;
  const std::byte* source;
  Readable storage;  // the source's
  int word_bytes;    // of an element, until widen()
  Edge edge = Edge::kFill;
  Pattern filler;
  int rank = 0;
  CopyAxis axes[64];  // in the target's order, from the innermost

  // Adds the next axis outwards, which is not empty. It is made plain if its map is linear, and
  // then dropped or merged if it can be.
  void add(CopyAxis axis);

  // Takes as many elements into a word as the innermost axis and the alignment allow.
  void widen();

  int64_t words() const;

  // Two copies that do the same, if this one is too large for a launch.
  std::optional<std::pair<Copy, Copy>> split(const Tuning& tuning) const;
};

}  // namespace surefoot::kernels::copies
