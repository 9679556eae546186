#include "kernels/resampling/resampling_plan.h"

#include <algorithm>
#include <cmath>

namespace surefoot::kernels::resampling {
namespace {

// Each of stock's kernels divides in its own accumulator type.
template <class Value>
Value scale_of(const Sampling& sampling, int64_t input, int64_t output) {
  if (sampling.aligns_corners) {
    return output > 1 ? static_cast<Value>(input - 1) / static_cast<Value>(output - 1) : 0;
  }
  if (sampling.factor.value_or(0) > 0) return static_cast<Value>(1 / sampling.factor.value_or(1));
  return static_cast<Value>(input) / static_cast<Value>(output);
}

SampleAxes axes_of(const std::array<Sampling, 3>& sampling, const Extents& inputs,
                   const Extents& outputs) {
  const auto axis = [&](PlaneDim d) { return SampleAxis(sampling[d], inputs[d], outputs[d]); };
  return {axis(kDepth), axis(kHeight), axis(kWidth)};
}

}  // namespace

SampleAxis::SampleAxis(const Sampling& sampling, int64_t input, int64_t output)
    : filter(sampling.filter), input(input), output(output) {
  if (filter == Filter::kIdentity) return;
  const auto wide = scale_of<double>(sampling, input, output);
  scale = Real(wide, scale_of<float>(sampling, input, output));
  inverse_scale = static_cast<float>(1 / wide);
  if (sampling.samples_centers || is_antialiased()) lead = 0.5;
  if (filter == Filter::kNearest) return;

  shift = -lead;
  const double widening = is_antialiased() ? std::max(wide, 1.0) : 1;
  narrowing = Real(1 / widening);
  const bool is_cubic = filter == Filter::kCubic || filter == Filter::kAntialiasedCubic;
  const double reach = std::ceil((is_cubic ? 2 : 1) * widening);
  // A factor may be absurdly small.
  reach_below = reach_above = static_cast<int64_t>(std::min(reach, 0x1p60));
}

UpsamplePlan plan_upsample(const PlaneOperands& operands, const std::array<Sampling, 3>& sampling,
                           const DeviceLimits& limits, const Tuning& tuning) {
  return {plan_walk(operands, {}, limits, tuning),
          axes_of(sampling, operands.source_sizes, operands.target_sizes)};
}

GradientPlan plan_gradient(const PlaneOperands& operands, const std::array<Sampling, 3>& sampling,
                           const DeviceLimits& limits, const Tuning& tuning) {
  const SampleAxes axes = axes_of(sampling, operands.target_sizes, operands.source_sizes);
  PlaneDemands demands;
  for (const PlaneDim d : {kDepth, kHeight, kWidth}) {
    const SampleAxis& axis = axes[d];
    const double outputs = std::ceil(static_cast<double>(axis.reach_below + axis.reach_above) *
                                     static_cast<double>(axis.inverse_scale));
    demands.box[d] = static_cast<int64_t>(std::min(static_cast<double>(axis.output), outputs));
    demands.is_wide |= axis.reach_above >= kMaxNarrowPosition;
  }
  return {plan_walk(operands, demands, limits, tuning), axes};
}

}  // namespace surefoot::kernels::resampling
