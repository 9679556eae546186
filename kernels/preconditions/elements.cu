// Rules about single elements. A thread takes every (grid size)th entry of a walk.

#include "kernels/preconditions/launch.h"
#include "kernels/preconditions/values.cuh"

namespace surefoot::kernels::preconditions {
namespace {

// Past the end, it reads the last entry again.
template <class T>
__device__ __forceinline__ void load_entries(const Elements& operand, int64_t first, int64_t step,
                                             T (&values)[kLoadsInFlight]) {
  const EntryLayout& walk = operand.walk;
  int64_t offsets[kLoadsInFlight];
#pragma unroll
  for (int i = 0; i < kLoadsInFlight; ++i) {
    offsets[i] = walk.offset_of(min(first + i * step, walk.entries - 1));
  }
#pragma unroll
  for (int i = 0; i < kLoadsInFlight; ++i) {
    values[i] = reinterpret_cast<const T*>(operand.data)[offsets[i]];
  }
}

template <class T>
__device__ __forceinline__ void count_bad(const Elements& operand, const RuledColumns& columns,
                                          Tally& tally, int lane) {
  const EntryLayout& entries = operand.row_major;
#pragma unroll 1
  for (int64_t position = lane; position < entries.entries; position += kWarpSize) {
    const auto value =
        widened(reinterpret_cast<const T*>(operand.data)[entries.offset_of(position)]);
    if (!operand.rule.holds(value) && columns.includes(position)) tally.add(position, value);
  }
}

// blockIdx.y is the operand.
template <class T>
__global__ __launch_bounds__(kThreads, half_occupancy(kThreads)) void check_elements(
    const __grid_constant__ CheckElements plan, FaultSlot slot) {
  const Elements& operand = plan.operands[blockIdx.y];
  const int64_t step = int64_t{gridDim.x} * kThreads;
  T* copy = reinterpret_cast<T*>(operand.copy);
  bool bad = false;
  for (int64_t first = int64_t{blockIdx.x} * kThreads + threadIdx.x; first < operand.walk.entries;
       first += kLoadsInFlight * step) {
    T values[kLoadsInFlight];
    load_entries(operand, first, step, values);
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const int64_t position = first + i * step;
      if (position >= operand.walk.entries) break;
      if (!operand.rule.holds(widened(values[i])) && plan.columns.includes(position)) {
        bad = true;
        values[i] = kIsFloating<T> ? narrowed<T>(operand.rule.reals.stand_in)
                                   : narrowed<T>(operand.rule.integers.stand_in);
      }
      if (copy != nullptr) copy[position] = values[i];
    }
  }
  report_values_if(bad, plan.count, slot, [&](Tally& tally, int lane) {
    count_bad<T>(plan.operands[tally.report.list], plan.columns, tally, lane);
  });
}

// For ends that are exact in `Real`. Most cards compare doubles slowly.
template <class Real>
__device__ __forceinline__ Interval<Real> interval_of(const ElementRule& rule) {
  return {static_cast<Real>(rule.reals.lowest), static_cast<Real>(rule.reals.highest),
          static_cast<Real>(rule.reals.stand_in)};
}

// Each logarithm is at least -100, as torch.nn.BCELoss documents.
template <class Real>
__device__ __forceinline__ Real binary_loss(Real input, Real target) {
  constexpr Real kFloor = -100;
  return (target - 1) * max(log1p(-input), kFloor) - target * max(log(input), kFloor);
}

template <class T>
__global__ __launch_bounds__(kThreads, half_occupancy(kThreads)) void binary_losses(
    const __grid_constant__ BinaryLosses plan, FaultSlot slot) {
  using Real = Accumulator<T>;
  const auto& [input, target] = plan.operands;
  const Interval<Real> good_inputs = interval_of<Real>(input.rule);
  const Interval<Real> good_targets = interval_of<Real>(target.rule);
  const int64_t step = int64_t{gridDim.x} * kThreads;
  bool bad = false;
  for (int64_t first = int64_t{blockIdx.x} * kThreads + threadIdx.x; first < input.walk.entries;
       first += kLoadsInFlight * step) {
    T inputs[kLoadsInFlight];
    T targets[kLoadsInFlight];
    load_entries(input, first, step, inputs);
    load_entries(target, first, step, targets);
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const int64_t position = first + i * step;
      if (position >= input.walk.entries) break;
      const auto x = static_cast<Real>(inputs[i]);
      const auto y = static_cast<Real>(targets[i]);
      bad |= !good_inputs.holds(x) || !good_targets.holds(y);
      reinterpret_cast<T*>(plan.losses)[position] =
          static_cast<T>(binary_loss(good_inputs.holds(x) ? x : good_inputs.stand_in,
                                     good_targets.holds(y) ? y : good_targets.stand_in));
    }
  }
  report_values_if(bad, 2, slot, [&](Tally& tally, int lane) {
    count_bad<T>(plan.operands[tally.report.list], {}, tally, lane);
  });
}

// One warp, with a byte for each lane.
__global__ __launch_bounds__(kWarpSize) void assert_nonzero(AssertNonzero plan, FaultSlot slot) {
  const int byte = static_cast<int>(threadIdx.x);
  const bool has_sign = plan.float_bytes != 0 && (byte + 1) % plan.float_bytes == 0;
  const bool is_set = byte < plan.bytes && (plan.data[byte] & (has_sign ? 0x7F : 0xFF)) != 0;
  report_values_if(!__any_sync(kWholeWarp, is_set), 1, slot, [](Tally& tally, int lane) {
    if (lane == 0) tally.add(0, int64_t{0});
  });
}

}  // namespace

cudaError_t launch(const CheckElements& plan, FaultSlot slot, const DeviceLimits& limits,
                   cudaStream_t stream) {
  int64_t longest = 0;
  for (int i = 0; i < plan.count; ++i) longest = std::max(longest, plan.operands[i].walk.entries);
  const Grid grid = strided_grid(ceil_div<int64_t>(longest, kLoadsInFlight), kThreads, limits);
  with_ruled_type(plan.dtype, [&]<class T>(T) {
    check_elements<T><<<dim3(grid.blocks, plan.count), grid.threads, 0, stream>>>(plan, slot);
  });
  return cudaGetLastError();
}

// A small call has a thread for each element, since its logarithms take longer than its loads.
cudaError_t launch(const BinaryLosses& plan, FaultSlot slot, const DeviceLimits& limits,
                   cudaStream_t stream) {
  const Grid grid = strided_grid(plan.operands[0].walk.entries, kThreads, limits);
  with_floating(plan.dtype, [&]<class T>(T) {
    binary_losses<T><<<grid.blocks, grid.threads, 0, stream>>>(plan, slot);
  });
  return cudaGetLastError();
}

cudaError_t launch(const AssertNonzero& plan, FaultSlot slot, cudaStream_t stream) {
  assert_nonzero<<<1, kWarpSize, 0, stream>>>(plan, slot);
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::preconditions
