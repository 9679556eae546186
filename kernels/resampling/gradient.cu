// Each input gathers from the outputs that read it, in a fixed order, and is rounded once.

#include "kernels/resampling/launch.h"
#include "kernels/resampling/position.cuh"

namespace surefoot::kernels::resampling {
namespace {

constexpr int kSharedRows = 2;

// Keys' cubic convolution kernel, with its parameter `a`.
template <class Acc>
__device__ __forceinline__ Acc cubic(Acc distance, Acc a) {
  const Acc x = fabs(distance);
  if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * a : 0;
}

template <class Acc>
__device__ __forceinline__ Acc triangle(Acc distance) {
  return fmax(1 - fabs(distance), Acc(0));
}

// Before it is divided by the sum of an output's weights.
template <class Acc>
__device__ __forceinline__ Acc antialiased(const SampleAxis& axis, Acc distance) {
  distance *= axis.narrowing.as<Acc>();
  return axis.filter == Filter::kAntialiasedLinear ? triangle(distance)
                                                   : cubic(distance, Acc(-0.5));
}

// The first output whose position is at least `bound`, or else their number. It is found with the
// forward pass's own arithmetic, since an inverse would round differently.
template <class Acc, class Index>
__device__ __forceinline__ Index first_from(const SampleAxis& axis, Index bound) {
  if (axis.filter == Filter::kIdentity) return bound;
  const auto reaches = [&](Index output) {
    return floor_of<Index>(position_of<Acc>(axis, output)) >= bound;
  };
  const float estimate = (static_cast<float>(bound) - axis.shift) * axis.inverse_scale - axis.lead;
  Index output = min(static_cast<Index>(ceilf(fmaxf(estimate, 0))), Index(axis.output));
#pragma unroll 1
  while (output > 0 && reaches(output - 1)) --output;
#pragma unroll 1
  while (output < Index(axis.output) && !reaches(output)) ++output;
  return output;
}

// The outputs that read any of the inputs from `first` to `last`.
template <class Acc, class Index>
__device__ __forceinline__ Interval<Index> readers(const SampleAxis& axis, Index first,
                                                   Index last) {
  return {first == 0 ? 0 : first_from<Acc>(axis, first - Index(axis.reach_below)),
          last == Index(axis.input - 1) ? Index(axis.output)
                                        : first_from<Acc>(axis, last + Index(axis.reach_above))};
}

// The weights with which outputs read one input.
template <class Acc, class Index>
class Weigher {
 public:
  __device__ __forceinline__ Weigher(const SampleAxis& axis, Index input)
      : axis_(axis),
        input_(input),
        coarse_(static_cast<Acc>(input & -kFineInputs)),
        fine_(static_cast<Acc>(input & (kFineInputs - 1))),
        lowest_(input == 0 ? 0 : -INFINITY),
        highest_(input == Index(axis.input - 1) ? 0 : INFINITY) {}

  __device__ __forceinline__ Acc operator()(Index output) const {
    if (axis_.filter == Filter::kLinear) return linear(output);
    if (axis_.filter == Filter::kIdentity) return output == input_;
    const Acc own = distance(output);
    if (axis_.filter == Filter::kNearest) return own >= 0 && fmin(own, highest_) < 1;
    if (axis_.is_antialiased()) {
      return antialiased(axis_, own) * reinterpret_cast<const Acc*>(axis_.norms)[output];
    }
    // The input at an end also stands for the taps beyond it. An output has four taps.
    Acc weight = 0;
    const Acc fraction = own - floor(own);
    const int first = lowest_ == 0 ? -1 : max(-floor_of<int>(own), -1);
    const int last = highest_ == 0 ? 2 : min(-floor_of<int>(own), 2);
#pragma unroll 1
    for (int tap = first; tap <= last; ++tap) weight += cubic(fraction - Acc(tap), Acc(-0.75));
    return weight;
  }

  __device__ __forceinline__ Acc linear(Index output) const {
    return triangle(fmin(fmax(distance(output), lowest_), highest_));
  }

 private:
  // One float cannot hold every position, so an input's is kept as two.
  static constexpr int kFineInputs = 1 << 12;

  __device__ __forceinline__ Acc distance(Index output) const {
    return position_of<Acc>(axis_, output) - coarse_ - fine_;
  }

  const SampleAxis& axis_;
  Index input_;
  Acc coarse_, fine_;
  Acc lowest_, highest_;  // of the distance, at an end of the axis
};

template <class Own>
__global__ void __launch_bounds__(kTeamThreads, Own::min_blocks(3))
    gather_gradient(const __grid_constant__ GradientPlan plan) {
  using Index = Own::Index;
  using Values = Sums<typename Own::Element, Own::kSize>;
  using Acc = Values::Value;
  const Own strip(plan);
  const auto& [depth, height, width] = plan.axes;
  const Extents& steps = plan.source.step_bytes;
  const Interval<Index> slices = readers<Acc>(depth, strip.z, strip.z);
  Interval<Index> columns = readers<Acc>(width, strip.x, strip.x);
  columns.begin += strip.column_member;
  const Weigher<Acc, Index> across(width, strip.x);
  const Index column_step = strip.column_members;

  auto target = strip.own(plan.target);
#pragma unroll 1
  for (Index row = strip.row; row < strip.row_end; row += kSharedRows) {
    const Index last = min(row + kSharedRows, strip.row_end) - 1;
    const Interval<Index> rows = readers<Acc>(height, row, last);
    const Index top = rows.begin + strip.row_member;
    const Weigher<Acc, Index> down[kSharedRows] = {{height, row}, {height, row + 1}};
    Values sums[kSharedRows] = {};
#pragma unroll 1
    for (Index x = columns.begin; x < columns.end; x += kColumnBatch * column_step) {
      const int count = columns_within<kColumnBatch>(columns.end - x, column_step);
      Acc weights[kColumnBatch];
#pragma unroll
      for (int i = 0; i < kColumnBatch; ++i) {
        if (i < count) weights[i] = across(x + i * column_step);
      }
#pragma unroll 1
      for (Index z = slices.begin; z < slices.end; ++z) {
        const Acc through =
            depth.filter == Filter::kLinear ? Weigher<Acc, Index>(depth, strip.z).linear(z) : 1;
        auto pixel = strip.at(plan.source, z, top, x);
#pragma unroll 1
        for (Index y = top; y < rows.end; y += strip.row_members) {
          Pack<typename Own::Element, Own::kSize> batch[kColumnBatch];
          pixel.load(batch, count, column_step * steps[kWidth]);
          pixel.address += strip.row_members * steps[kHeight];
          Values line{};
#pragma unroll
          for (int i = 0; i < kColumnBatch && i < count; ++i) line.add(batch[i], weights[i]);
#pragma unroll
          for (int r = 0; r < kSharedRows && row + r <= last; ++r) {
            if (const Acc weight = through * down[r](y); weight != 0) sums[r].add(line, weight);
          }
        }
      }
    }
    if (plan.team.member_bits > 0) sum_over_team(sums[0], plan.team);
#pragma unroll
    for (int r = 0; r < kSharedRows && row + r <= last; ++r) {
      if (strip.writes) target.store(sums[r].rounded());
      target.address += plan.target.step_bytes[kHeight];
    }
  }
}

// Sets each output's norm to the reciprocal of the sum of its weights. blockIdx.y picks the axis.
template <class Acc>
__global__ void antialiasing_norms(const __grid_constant__ SampleAxes axes) {
  const SampleAxis& axis = axes[kHeight + blockIdx.y];
  const int64_t output = int64_t{blockIdx.x} * kTeamThreads + threadIdx.x;
  if (output >= axis.output) return;
  const Acc position = position_of<Acc>(axis, output);
  const int64_t center = min(floor_of<int64_t>(position), axis.input);
  const int64_t end = min(center + axis.reach_below + 1, axis.input);
  Acc total = 0;
#pragma unroll 1
  for (int64_t i = max(center - axis.reach_above, int64_t{0}); i < end; ++i) {
    total += antialiased(axis, position - static_cast<Acc>(i));
  }
  reinterpret_cast<Acc*>(axis.norms)[output] = total != 0 ? 1 / total : 1;
}

}  // namespace

cudaError_t launch(const GradientPlan& plan, cudaStream_t stream) {
  if (plan.axes[kWidth].is_antialiased()) {
    const int64_t outputs = std::max(plan.axes[kHeight].output, plan.axes[kWidth].output);
    const auto kernel =
        plan.dtype == Dtype::kDouble ? antialiasing_norms<double> : antialiasing_norms<float>;
    kernel<<<dim3(ceil_div<int64_t>(outputs, kTeamThreads), 2), kTeamThreads, 0, stream>>>(
        plan.axes);
  }
  return launch_walk([]<class Own>(std::type_identity<Own>) { return gather_gradient<Own>; },
                     stream, plan);
}

}  // namespace surefoot::kernels::resampling
