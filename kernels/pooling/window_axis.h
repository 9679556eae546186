// The geometry of an average pool along one axis.
//
// Forward and backward are the same gather: each target element sums a box of source elements.
// Forward, the source is the input and the box is the window. Backward, the source is the gradient
// of the output and the box holds every window that covers the element. Sliding or adaptive, both
// ends of a box are linear in its position before rounding, so one formula serves all four cases.
#pragma once

#include <cstdint>

#include "kernels/common/fast_divisor.h"
#include "kernels/common/integers.h"

namespace surefoot::kernels::pooling {

enum class PoolDirection { kForward, kBackward };

// Interval i is [(i * step + first) / divisor, (i * step + last) / divisor), cut to [0, limit).
struct Intervals {
  int64_t step = 1;
  int64_t first = 0;
  int64_t last = 1;
  FastDivisor divisor;
  int64_t limit = 1;

  template <class Index>
  SUREFOOT_HOST_DEVICE Interval<Index> operator[](Index i) const {
    const Index begin = i * Index(step) + Index(first);
    const Index end = quotient(i * Index(step) + Index(last), divisor);
    return {quotient(begin > 0 ? begin : 0, divisor), end < Index(limit) ? end : Index(limit)};
  }

  // Upper bounds on what `count` neighbouring intervals span, and on what one shares with the next.
  int64_t longest(int64_t count = 1) const;
  int64_t overlap() const;
};

// One axis of a pool, as PyTorch describes it.
struct PoolAxis {
  int64_t input = 1;
  int64_t output = 1;
  int64_t kernel = 1;  // kAdaptive, or the size of a sliding window
  int64_t stride = 1;
  int64_t padding = 0;

  static constexpr int64_t kAdaptive = 0;

  bool operator==(const PoolAxis&) const = default;
};

// One axis of a pool, as the kernels walk it.
struct WindowAxis {
  int64_t targets = 1;
  Intervals taps;     // for each target position, the source positions that it sums
  Intervals extents;  // for each output position, what its window counts in the divisor
  int64_t source_stride_bytes = 0;
  int64_t target_stride_bytes = 0;
};

inline bool is_trivial(const WindowAxis& axis) { return axis.targets == 1 && axis.taps.limit == 1; }

// Whether the axis has one target, which sums all of it.
inline bool is_global(const WindowAxis& axis) {
  return axis.targets == 1 && axis.taps[int64_t{0}].size() == axis.taps.limit;
}

// For each output position, the input positions in its window.
Intervals windows(const PoolAxis& axis);

// The same with the padding counted, in the coordinates of the padded input.
Intervals padded_windows(const PoolAxis& axis);

// For each input position, the output positions whose windows hold it.
Intervals covering_windows(const PoolAxis& axis);

}  // namespace surefoot::kernels::pooling
