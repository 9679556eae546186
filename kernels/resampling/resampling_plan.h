// Upsampling, and its gradient. Both take their weights from one description of each axis, so the
// backward pass is the transpose of the forward pass.
#pragma once

#include <optional>

#include "kernels/common/planes.h"
#include "kernels/common/real.h"

namespace surefoot::kernels::resampling {

enum class Filter : uint8_t {
  kIdentity,
  kNearest,
  kLinear,
  // Only the gradient has these.
  kCubic,
  kAntialiasedLinear,
  kAntialiasedCubic,
};

// One axis, as PyTorch describes it.
struct Sampling {
  Filter filter = Filter::kIdentity;
  bool samples_centers = false;  // "nearest-exact", or any other filter without align_corners
  bool aligns_corners = false;
  std::optional<double> factor;  // the user's, which may differ from that of the sizes
};

// Output o samples the input at p = scale * (o + lead) + shift. That reads input i if floor(p) lies
// in [i - reach_below, i + reach_above), or beyond the end that i is at.
struct SampleAxis {
  SampleAxis() = default;
  SampleAxis(const Sampling& sampling, int64_t input, int64_t output);

  constexpr bool is_antialiased() const { return filter >= Filter::kAntialiasedLinear; }

  Filter filter = Filter::kIdentity;
  int64_t input = 1;
  int64_t output = 1;
  Real scale;
  float inverse_scale = 1;
  float lead = 0;
  float shift = 0;
  int64_t reach_below = 0;
  int64_t reach_above = 1;
  Real narrowing;  // of distances, so that an antialiased filter spans a whole output pixel
  std::byte* norms = nullptr;  // for that filter: scratch for an accumulator for each output
};

using SampleAxes = std::array<SampleAxis, 3>;

struct UpsamplePlan : PlaneWalk {
  SampleAxes axes;
};

// Its source is the gradient of the output, and its target that of the input.
struct GradientPlan : PlaneWalk {
  SampleAxes axes;
};

UpsamplePlan plan_upsample(const PlaneOperands& operands, const std::array<Sampling, 3>& sampling,
                           const DeviceLimits& limits, const Tuning& tuning);
GradientPlan plan_gradient(const PlaneOperands& operands, const std::array<Sampling, 3>& sampling,
                           const DeviceLimits& limits, const Tuning& tuning);

}  // namespace surefoot::kernels::resampling
