#include "kernels/pooling/max_plan.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

namespace surefoot::kernels::pooling {
namespace {

bool needs_64_bits(const MaxAxis& axis) {
  const auto farthest = [](const Intervals& intervals, int64_t count) {
    return count * intervals.step + std::abs(intervals.first) + std::abs(intervals.last);
  };
  return std::max({farthest(axis.windows, axis.covering.limit),
                   farthest(axis.covering, axis.windows.limit),
                   axis.dilation.value() * kTeamThreads * kColumnBatch}) >= kMaxNarrowPosition;
}

bool has_one_window(const MaxAxis& axis) {
  return axis.covering.limit == 1 && axis.dilation.value() == 1 &&
         axis.window(int64_t{0}).size() == axis.windows.limit;
}

// A global pool over whole rows reads them as one, which keeps a team's lanes busy.
void join_rows(PlaneOperands& operands, MaxAxes& axes) {
  Extents& sizes = operands.source_sizes;
  const Extents& steps = operands.source.step_bytes;
  for (const PlaneDim d : {kHeight, kDepth}) {
    if (!has_one_window(axes[kWidth]) || !has_one_window(axes[d])) return;
    if (sizes[d] > 1 && steps[d] != sizes[kWidth] * steps[kWidth]) return;
    sizes[kWidth] *= std::exchange(sizes[d], 1);
    axes[kWidth] = MaxAxis({sizes[kWidth], 1, PoolAxis::kAdaptive}, 1);
    axes[d] = MaxAxis();
  }
}

}  // namespace

MaxAxis::MaxAxis(PoolAxis axis, int64_t dilation)
    : dilation(dilation), reader_step(dilation / std::gcd(dilation, axis.stride)) {
  if (axis.kernel != PoolAxis::kAdaptive) axis.kernel = (axis.kernel - 1) * dilation + 1;
  windows = pooling::windows(axis);
  covering = covering_windows(axis);
}

MaxPoolPlan plan_max_pool(PlaneOperands operands, MaxAxes axes, const DeviceLimits& limits,
                          const Tuning& tuning) {
  join_rows(operands, axes);
  PlaneDemands demands{
      .is_wide = std::ranges::any_of(axes, needs_64_bits),
      .shares_rows = axes[kHeight].dilation.value() == 1 &&
                     2 * axes[kHeight].windows.overlap() >= axes[kHeight].windows.longest()};
  for (const PlaneDim d : {kDepth, kHeight, kWidth}) {
    demands.box[d] = ceil_div(axes[d].windows.longest(), axes[d].dilation.value());
  }
  return {plan_walk(operands, demands, limits, tuning), axes};
}

MaxGradientPlan plan_max_gradient(const PlaneOperands& operands, const MaxAxes& axes,
                                  const DeviceLimits& limits, const Tuning& tuning) {
  PlaneDemands demands{.is_wide = std::ranges::any_of(axes, needs_64_bits),
                       .shares_rows = axes[kHeight].dilation.value() == 1};
  for (const PlaneDim d : {kDepth, kHeight, kWidth}) {
    demands.box[d] = ceil_div(axes[d].covering.longest(), axes[d].reader_step);
  }
  return {plan_walk(operands, demands, limits, tuning), axes};
}

StrayPlan plan_strays(PlaneOperands operands, const MaxAxes& axes, const DeviceLimits& limits,
                      const Tuning& tuning) {
  std::swap(operands.source, operands.target);
  std::swap(operands.source_sizes, operands.target_sizes);
  // Vectors may overlap, and would then add twice.
  const auto [depth, height, width] = operands.source_sizes;
  return {plan_walk(operands, {.is_wide = true}, limits, tuning),
          axes,
          {FastDivisor(depth), FastDivisor(height), FastDivisor(width)}};
}

}  // namespace surefoot::kernels::pooling
