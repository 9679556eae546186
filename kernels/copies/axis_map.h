// Where a copy finds each of the target's coordinates in its source.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/common/integers.h"

namespace surefoot::kernels::copies {

// What lies beyond the ends of the source.
enum class Edge : uint8_t {
  kFill,    // a constant
  kWrap,    // the other end, as in a roll
  kClamp,   // the end itself, as in replication padding
  kMirror,  // the elements next to the end, as in reflection padding
};

// Every edge is linear on each side of the source, so one formula serves them all.
template <class Int>
struct AxisMap {
  Int lead;  // the target coordinate of the source's first element
  Int source_size;
  // Outside the source, u = target - lead maps to (u < 0 ? before : after) + slope * u.
  Int before;
  Int after;
  Int slope;

  static AxisMap of(Edge edge, Int lead, Int source_size) {
    switch (edge) {
      case Edge::kWrap:
        return {lead, source_size, source_size, -source_size, 1};
      case Edge::kClamp:
        return {lead, source_size, 0, source_size - 1, 0};
      case Edge::kMirror:
        return {lead, source_size, 0, 2 * (source_size - 1), -1};
      default:
        return {lead, source_size, -1, -1, 0};
    }
  }

  // Negative where the constant goes.
  SUREFOOT_HOST_DEVICE Int operator()(Int target) const {
    using Unsigned = std::make_unsigned_t<Int>;
    const Int u = target - lead;
    const bool is_inside = static_cast<Unsigned>(u) < static_cast<Unsigned>(source_size);
    return is_inside ? u : (u < 0 ? before : after) + slope * u;
  }
};

}  // namespace surefoot::kernels::copies
