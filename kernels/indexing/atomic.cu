// Each lane of a warp locates one row, and the lanes that share a target elect the lowest. The warp
// then walks its elected rows' cells as one flat run. An elected row adds up its duplicates in
// registers and sends one atomic, so a hot row costs one for each warp's 32 rows, and not one for
// each of its entries. Warps do not merge with one another.

#include "kernels/common/word.cuh"
#include "kernels/indexing/launch.h"
#include "kernels/indexing/reduction.cuh"
#include "kernels/indexing/walk.cuh"

namespace surefoot::kernels::inline indexing {
namespace {

constexpr int kWarps = kAtomicThreads / kWarpSize;

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 4, unsigned, unsigned long long>;

template <class To, class From>
__device__ __forceinline__ To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

template <class T>
__device__ __forceinline__ void atomic_combine(Reduce op, std::byte* address, Pack<T, 1> value) {
  if (op == Reduce::kSum) {
    using Native = std::conditional_t<std::is_integral_v<T>, BitsOf<T>, T>;
    atomicAdd(reinterpret_cast<Native*>(address), static_cast<Native>(value[0]));
    return;
  }
  // An extreme only moves one way, so a value that loses to a stale reading loses to the latest.
  auto* bits = reinterpret_cast<BitsOf<T>*>(address);
  BitsOf<T> seen = *static_cast<volatile BitsOf<T>*>(bits);
  while (true) {
    const auto wanted = same_bits<BitsOf<T>>(combine(op, same_bits<T>(seen), value[0]));
    if (wanted == seen) return;
    const BitsOf<T> expected = seen;
    seen = atomicCAS(bits, expected, wanted);
    if (seen == expected) return;
  }
}

__device__ __forceinline__ void atomic_combine(Reduce /*sum*/, std::byte* address,
                                               Pack<float, 4> value) {
#if __CUDA_ARCH__ >= 900
  atomicAdd(reinterpret_cast<float4*>(address), float4{value[0], value[1], value[2], value[3]});
#else  // older code that the driver compiled for a newer device
#pragma unroll
  for (int i = 0; i < 4; ++i) atomicAdd(reinterpret_cast<float*>(address) + i, value[i]);
#endif
}

// One shared load gives a lane both addresses of a row.
struct alignas(16) WarpRow {
  const std::byte* source;
  std::byte* target;  // null if the row is not usable
};

struct WarpRows {
  const std::byte* sources[kWarpSize];  // by lane
  // The elected rows. Those with duplicates come first, so that few turns have to loop over them.
  WarpRow elected[kWarpSize];
  unsigned duplicates[kWarpSize];  // the later lanes with the same target
};

__device__ __forceinline__ unsigned lanes_below() { return (1U << threadIdx.x % kWarpSize) - 1; }

__device__ __forceinline__ uint64_t first_row_of_warp(const AtomicPlan& plan) {
  return (uint64_t{blockIdx.x} * kWarps + threadIdx.x / kWarpSize) * plan.rows_per_warp;
}

template <class Offset>
__device__ __forceinline__ WarpRow locate_row(const AtomicPlan& plan, uint64_t item, bool& bad) {
  const auto at = locate_one(plan.walk, static_cast<Offset>(item), bad);
  return {plan.dense + at.dense[0], at.usable[0] ? plan.table + at.table[0] : nullptr};
}

// Fills in `warp`, and returns the number of elected rows.
__device__ __forceinline__ int elect_rows(WarpRow own, WarpRows& warp) {
  const unsigned sharers = __match_any_sync(kWholeWarp, reinterpret_cast<uintptr_t>(own.target));
  const unsigned duplicates = sharers & (sharers - 1);
  const bool is_elected = own.target != nullptr && (sharers & lanes_below()) == 0;
  const unsigned shared = __ballot_sync(kWholeWarp, is_elected && duplicates != 0);
  const unsigned alone = __ballot_sync(kWholeWarp, is_elected && duplicates == 0);
  warp.sources[threadIdx.x % kWarpSize] = own.source;
  if (is_elected) {
    const int place =
        __popc(duplicates != 0 ? shared & lanes_below() : shared | (alone & lanes_below()));
    warp.elected[place] = own;
    warp.duplicates[place] = duplicates;
  }
  __syncwarp();
  return __popc(shared | alone);
}

template <class T, int kVector, bool kSums>
__device__ __forceinline__ void reduce_cell(const AtomicPlan& plan, const WarpRows& warp,
                                            unsigned row, int64_t column) {
  using Acc = Accumulator<T>;
  const Reduce op = kSums ? Reduce::kSum : plan.reduction.op;
  const WarpRow own = warp.elected[row];
  const int64_t offset = column * plan.row.dense_column_bytes;
  const auto first = Pack<T, kVector>::load(own.source + offset);
  Pack<Acc, kVector> total;
#pragma unroll
  for (int i = 0; i < kVector; ++i) total[i] = first[i];
#pragma unroll 1
  for (unsigned rest = warp.duplicates[row]; rest != 0; rest &= rest - 1) {
    const auto value = Pack<T, kVector>::load(warp.sources[__ffs(rest) - 1] + offset);
#pragma unroll
    for (int i = 0; i < kVector; ++i) total[i] = combine<Acc>(op, total[i], value[i]);
  }
#pragma unroll
  for (int i = 0; i < kVector; ++i) total[i] = scaled(plan.reduction, total[i]);
  atomic_combine(op, own.target + column * plan.row.table_column_bytes, total);
}

template <class T, int kVector, bool kSums>
__global__ __launch_bounds__(kAtomicThreads, half_occupancy(kAtomicThreads)) void scatter_atomic(
    const __grid_constant__ AtomicPlan plan, FaultSlot fault) {
  __shared__ WarpRows rows_by_warp[kWarps];
  gated(plan.gate, plan.walk.lists, fault, [&](bool& bad) {
    const int lane = threadIdx.x % kWarpSize;
    WarpRows& warp = rows_by_warp[threadIdx.x / kWarpSize];

    const uint64_t item = first_row_of_warp(plan) + lane;
    WarpRow own{};
    if (lane < plan.rows_per_warp && item < static_cast<uint64_t>(plan.walk.items)) {
      own = plan.narrow ? locate_row<uint32_t>(plan, item, bad)
                        : locate_row<uint64_t>(plan, item, bad);
    }
    const auto cells = static_cast<uint32_t>(elect_rows(own, warp) * plan.tile.value());
    const int64_t first_column = blockIdx.y * plan.tile.value();
#pragma unroll 1
    for (uint32_t cell = lane; cell < cells; cell += kWarpSize) {
      const DivMod<uint32_t> place = plan.tile.divmod(cell);
      const int64_t column = first_column + place.remainder;
      if (column < plan.row.columns) {
        reduce_cell<T, kVector, kSums>(plan, warp, place.quotient, column);
      }
    }
  });
}

// Leaves in the lowest of `sharers` the combination of their values. Each lane points at the next
// sharer whose value it lacks, so every step doubles what it holds.
template <class T>
__device__ __forceinline__ T merged_over_lanes(Reduce op, T value, unsigned sharers) {
  int next = __ffs(sharers & ~lanes_below() << 1) - 1;
#pragma unroll 1
  while (__any_sync(kWholeWarp, next >= 0)) {
    const T theirs = __shfl_sync(kWholeWarp, value, next);
    const int after = __shfl_sync(kWholeWarp, next, next);
    if (next >= 0) {
      value = combine(op, value, theirs);
      next = after;
    }
  }
  return value;
}

// For Cell::kSingle. A lane keeps its own values, so duplicates are merged by shuffles.
template <class T, bool kSums>
__global__ __launch_bounds__(kAtomicThreads, half_occupancy(kAtomicThreads)) void scatter_singles(
    const __grid_constant__ AtomicPlan plan, FaultSlot fault) {
  gated(plan.gate, plan.walk.lists, fault, [&](bool& bad) {
    const Reduce op = kSums ? Reduce::kSum : plan.reduction.op;
    const uint32_t first = first_row_of_warp(plan) + threadIdx.x % kWarpSize;
    const auto last = static_cast<uint32_t>(plan.walk.items - 1);
    uint32_t items[kSinglesPerThread];
#pragma unroll
    for (int i = 0; i < kSinglesPerThread; ++i) items[i] = min(first + i * kWarpSize, last);
    const auto at = locate(plan.walk, items, bad);
    Accumulator<T> values[kSinglesPerThread];
#pragma unroll
    for (int i = 0; i < kSinglesPerThread; ++i) {
      values[i] = *reinterpret_cast<const T*>(plan.dense + at.dense[i]);
    }
#pragma unroll
    for (int i = 0; i < kSinglesPerThread; ++i) {
      const bool is_usable = at.usable[i] && first + i * kWarpSize <= last;
      const unsigned sharers = __match_any_sync(kWholeWarp, is_usable ? at.table[i] : UINT64_MAX);
      const auto total = merged_over_lanes(op, values[i], sharers);
      if (is_usable && (sharers & lanes_below()) == 0) {
        atomic_combine(op, plan.table + at.table[i],
                       Pack<Accumulator<T>, 1>{scaled(plan.reduction, total)});
      }
    }
  });
}

// An element that received nothing keeps its bits.
template <class T>
__global__ __launch_bounds__(kAtomicThreads) void add_rounded(AddRounded plan, FaultSlot gate) {
  if (has_failed(gate)) return;
  T* table = reinterpret_cast<T*>(plan.table);
#pragma unroll 4
  for (int64_t i = int64_t{blockIdx.x} * kAtomicThreads + threadIdx.x; i < plan.count;
       i += int64_t{gridDim.x} * kAtomicThreads) {
    const float sum = plan.sums[i];
    if (sum != 0) table[i] = static_cast<T>(static_cast<float>(table[i]) + sum);
  }
}

using Kernel = void (*)(AtomicPlan, FaultSlot);

template <class T>
Kernel kernel_for(const AtomicPlan& plan) {
  const bool is_single = plan.cell == Cell::kSingle;
  if constexpr (!kIsHalfType<T>) {
    if (plan.reduction.op != Reduce::kSum) {
      return is_single ? scatter_singles<T, false> : scatter_atomic<T, 1, false>;
    }
  }
  if constexpr (std::is_same_v<Accumulator<T>, float>) {
    if (plan.cell == Cell::kQuad) return scatter_atomic<T, 4, true>;
  }
  return is_single ? scatter_singles<T, true> : scatter_atomic<T, 1, true>;
}

Kernel kernel_for(const AtomicPlan& plan) {
  if (plan.dtype == Dtype::kInt32) return kernel_for<int32_t>(plan);
  if (plan.dtype == Dtype::kInt64) return kernel_for<int64_t>(plan);
  Kernel kernel = nullptr;
  with_floating(plan.dtype, [&]<class T>(T) { kernel = kernel_for<T>(plan); });
  return kernel;
}

}  // namespace

cudaError_t launch(const AtomicPlan& plan, FaultSlot fault, cudaStream_t stream) {
  const dim3 blocks(plan.grid.blocks, plan.column_blocks);
  kernel_for(plan)<<<blocks, plan.grid.threads, 0, stream>>>(plan, fault);
  return cudaGetLastError();
}

cudaError_t launch(const AddRounded& plan, const DeviceLimits& limits, FaultSlot gate,
                   cudaStream_t stream) {
  const Grid grid = strided_grid(ceil_div<int64_t>(plan.count, 4), kAtomicThreads, limits);
  auto* kernel = plan.dtype == Dtype::kHalf ? add_rounded<__half> : add_rounded<__nv_bfloat16>;
  kernel<<<grid.blocks, grid.threads, 0, stream>>>(plan, gate);
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::inline indexing
