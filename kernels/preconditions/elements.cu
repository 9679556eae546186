// Rules about single elements. A thread takes every (grid size)th entry of a walk.

#include "kernels/preconditions/launch.h"
#include "kernels/preconditions/values.cuh"

namespace surefoot::kernels::preconditions {
namespace {

// Past the end, it reads the last entry again.
template <class T>
__device__ __forceinline__ void load_entries(const Elements& operand, const EntryLayout& order,
                                             int64_t first, int64_t step,
                                             T (&values)[kLoadsInFlight]) {
  int64_t offsets[kLoadsInFlight];
#pragma unroll
  for (int i = 0; i < kLoadsInFlight; ++i) {
    offsets[i] = order.offset_of(min(first + i * step, order.entries - 1));
  }
#pragma unroll
  for (int i = 0; i < kLoadsInFlight; ++i) {
    values[i] = reinterpret_cast<const T*>(operand.data)[offsets[i]];
  }
}

// For a report on `operands`.
template <class T>
struct CountBad {
  __device__ __forceinline__ void operator()(Tally& tally, unsigned thread, int64_t threads) const {
    const Elements& operand = operands[tally.report.list];
    const ElementTest<T> is_good(operand.rule);
    const int64_t end = operand.row_major.entries;
#pragma unroll 1
    for (int64_t first = thread; first < end; first += kLoadsInFlight * threads) {
      T values[kLoadsInFlight];
      load_entries(operand, operand.row_major, first, threads, values);
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        const int64_t position = first + i * threads;
        if constexpr (!kIsFloating<T>) {
          if (position < end) tally.report.fingerprint += fingerprint_of(values[i]);
        }
        if (!is_good(values[i]) && position < end && columns.includes(position)) {
          tally.add(position, widened(values[i]));
        }
      }
    }
  }

  const Elements* operands;
  const RuledColumns& columns;
};

template <class T>
__global__ __launch_bounds__(kReportThreads,
                             1) void report_on_elements(const __grid_constant__ CheckElements plan,
                                                        ValueSlot slot) {
  report_values(plan.count, slot, CountBad<T>{plan.operands, plan.columns});
}

cudaError_t launch_report_pass(const CheckElements& plan, ValueSlot slot, cudaStream_t stream) {
  if (slot.tallies != nullptr) {
    with_ruled_type(plan.dtype, [&]<class T>(T) {
      report_on_elements<T><<<kReportBlocks, kReportThreads, 0, stream>>>(plan, slot);
    });
  }
  return cudaGetLastError();
}

// blockIdx.y is the operand.
template <class T>
__global__ __launch_bounds__(kThreads, half_occupancy(kThreads)) void check_elements(
    const __grid_constant__ CheckElements plan, FaultSlot slot) {
  const Elements& operand = plan.operands[blockIdx.y];
  const int64_t step = int64_t{gridDim.x} * kThreads;
  const ElementTest<T> is_good(operand.rule);
  T* copy = reinterpret_cast<T*>(operand.copy);
  bool bad = false;
  for (int64_t first = int64_t{blockIdx.x} * kThreads + threadIdx.x; first < operand.walk.entries;
       first += kLoadsInFlight * step) {
    T values[kLoadsInFlight];
    load_entries(operand, operand.walk, first, step, values);
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const int64_t position = first + i * step;
      if (position >= operand.walk.entries) break;
      if (!is_good(values[i]) && plan.columns.includes(position)) {
        bad = true;
        values[i] = kIsFloating<T> ? narrowed<T>(operand.rule.reals.stand_in)
                                   : narrowed<T>(operand.rule.integers.stand_in);
      }
      if (copy != nullptr) copy[position] = values[i];
    }
  }
  report_values_if(bad, plan.count, slot, CountBad<T>{plan.operands, plan.columns});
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
  const ElementTest<T> is_good_input(input.rule);
  const ElementTest<T> is_good_target(target.rule);
  const auto input_stand_in = static_cast<Real>(input.rule.reals.stand_in);
  const auto target_stand_in = static_cast<Real>(target.rule.reals.stand_in);
  const int64_t step = int64_t{gridDim.x} * kThreads;
  bool bad = false;
  for (int64_t first = int64_t{blockIdx.x} * kThreads + threadIdx.x; first < input.walk.entries;
       first += kLoadsInFlight * step) {
    T inputs[kLoadsInFlight];
    T targets[kLoadsInFlight];
    load_entries(input, input.walk, first, step, inputs);
    load_entries(target, target.walk, first, step, targets);
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      const int64_t position = first + i * step;
      if (position >= input.walk.entries) break;
      bad |= !is_good_input(inputs[i]) || !is_good_target(targets[i]);
      const Real x = is_good_input(inputs[i]) ? static_cast<Real>(inputs[i]) : input_stand_in;
      const Real y = is_good_target(targets[i]) ? static_cast<Real>(targets[i]) : target_stand_in;
      reinterpret_cast<T*>(plan.losses)[position] = static_cast<T>(binary_loss(x, y));
    }
  }
  report_values_if(bad, 2, slot, CountBad<T>{plan.operands, RuledColumns()});
}

// One warp, with a byte for each lane.
__global__ __launch_bounds__(kWarpSize) void assert_nonzero(AssertNonzero plan, FaultSlot slot) {
  const int byte = static_cast<int>(threadIdx.x);
  const bool has_sign = plan.float_bytes != 0 && (byte + 1) % plan.float_bytes == 0;
  const bool is_set = byte < plan.bytes && (plan.data[byte] & (has_sign ? 0x7F : 0xFF)) != 0;
  report_values_if(!__any_sync(kWholeWarp, is_set), 1, slot,
                   [](Tally& tally, unsigned lane, unsigned /*lanes*/) {
                     if (lane == 0) tally.add(0, int64_t{0});
                   });
}

}  // namespace

cudaError_t launch(const CheckElements& plan, ValueSlot slot, const DeviceLimits& limits,
                   cudaStream_t stream) {
  int64_t longest = 0;
  for (int i = 0; i < plan.count; ++i) longest = std::max(longest, plan.operands[i].walk.entries);
  const Grid grid = strided_grid(ceil_div<int64_t>(longest, kLoadsInFlight), kThreads, limits);
  with_ruled_type(plan.dtype, [&]<class T>(T) {
    check_elements<T><<<dim3(grid.blocks, plan.count), grid.threads, 0, stream>>>(plan, slot);
  });
  return launch_report_pass(plan, slot, stream);
}

// A small call has a thread for each element, since its logarithms take longer than its loads.
cudaError_t launch(const BinaryLosses& plan, ValueSlot slot, const DeviceLimits& limits,
                   cudaStream_t stream) {
  const Grid grid = strided_grid(plan.operands[0].walk.entries, kThreads, limits);
  with_floating(plan.dtype, [&]<class T>(T) {
    binary_losses<T><<<grid.blocks, grid.threads, 0, stream>>>(plan, slot);
  });
  return launch_report_pass({plan.dtype, 2, {plan.operands[0], plan.operands[1]}}, slot, stream);
}

cudaError_t launch(const AssertNonzero& plan, FaultSlot slot, cudaStream_t stream) {
  assert_nonzero<<<1, kWarpSize, 0, stream>>>(plan, slot);
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::preconditions
