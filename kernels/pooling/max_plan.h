// Max pools, and their gradients. An index counts the elements of a plane in row-major order.
#pragma once

#include "kernels/common/planes.h"
#include "kernels/faults/slot.h"
#include "kernels/pooling/window_axis.h"

namespace surefoot::kernels::pooling {

// One axis. The intervals span whole dilated windows, and the methods pick their taps.
struct MaxAxis {
  MaxAxis() = default;
  MaxAxis(PoolAxis axis, int64_t dilation);

  // The inputs that output `o` reads, `dilation` apart. Padding and dilation can leave none.
  template <class Index>
  SUREFOOT_HOST_DEVICE Interval<Index> window(Index o) const {
    Interval<Index> taps = windows[o];
    if (dilation.value() > 1 && taps.begin == 0) {
      const Index overhang = -(o * Index(windows.step) + Index(windows.first));
      if (const Index rest = past_tap(overhang); rest != 0)
        taps.begin = Index(dilation.value()) - rest;
    }
    return taps;
  }

  // The outputs that read input `i`, `reader_step` apart.
  template <class Index>
  SUREFOOT_HOST_DEVICE Interval<Index> readers(Index i) const {
    Interval<Index> outputs = covering[i];
    if (dilation.value() == 1) return outputs;
    SUREFOOT_KEEP_ROLLED
    while (outputs.begin < outputs.end &&
           past_tap(i - outputs.begin * Index(windows.step) - Index(windows.first)) != 0) {
      ++outputs.begin;
    }
    return outputs;
  }

  // How far beyond a tap the element lies that is `distance` after another tap.
  template <class Index>
  SUREFOOT_HOST_DEVICE Index past_tap(Index distance) const {
    return take_digit(distance, dilation);
  }

  Intervals windows;
  Intervals covering;
  FastDivisor dilation;
  int64_t reader_step = 1;
};

using MaxAxes = std::array<MaxAxis, 3>;

// It writes indices only if it is given some.
struct MaxPoolPlan : PlaneWalk {
  MaxAxes axes;
};

// Each input gathers from the windows that hold it, where their index names it.
struct MaxGradientPlan : PlaneWalk {
  MaxAxes axes;
};

// For indices that no forward pass is known to have made: a walk over them, which
// adds the gradients whose index lies outside their own window. Its `source` is the gradient of the
// input, which it writes, and its `target` that of the output.
struct StrayPlan : PlaneWalk {
  MaxAxes axes;
  std::array<FastDivisor, 3> input_sizes;
};

MaxPoolPlan plan_max_pool(PlaneOperands operands, MaxAxes axes, const DeviceLimits& limits,
                          const Tuning& tuning);
MaxGradientPlan plan_max_gradient(const PlaneOperands& operands, const MaxAxes& axes,
                                  const DeviceLimits& limits, const Tuning& tuning);
// `operands` are those of the gradient.
StrayPlan plan_strays(PlaneOperands operands, const MaxAxes& axes, const DeviceLimits& limits,
                      const Tuning& tuning);

}  // namespace surefoot::kernels::pooling
