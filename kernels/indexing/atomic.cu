// Each lane of a warp locates one row, and the lanes that share a target elect the lowest. The warp
// then walks its rows' columns as one flat run. An elected row adds up its duplicates in registers
// and sends one atomic, so a hot row costs one for each warp, and not one for each of its entries.

#include "kernels/common/word.cuh"
#include "kernels/indexing/launch.h"
#include "kernels/indexing/reduction.cuh"
#include "kernels/indexing/walk.cuh"

namespace surefoot::kernels::inline indexing {
namespace {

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

// One shared load gives a lane all that it needs of a row.
struct alignas(16) WarpRow {
  const std::byte* source;
  std::byte* target;  // null unless the row was elected
};

struct WarpRows {
  WarpRow rows[kWarpSize];
  unsigned duplicates[kWarpSize];  // the later rows with the same target
};

template <class Offset>
__device__ __forceinline__ WarpRow locate_row(const AtomicPlan& plan, uint64_t item, bool& bad) {
  const auto at = locate_one(plan.walk, static_cast<Offset>(item), bad);
  return {plan.dense + at.dense[0], at.usable[0] ? plan.table + at.table[0] : nullptr};
}

template <class T, int kVector>
__device__ __forceinline__ void reduce_column(const AtomicPlan& plan, const WarpRows& warp,
                                              unsigned row, int64_t column) {
  using Acc = Accumulator<T>;
  const Reduce op = kVector > 1 || kIsHalfType<T> ? Reduce::kSum : plan.reduction.op;
  const WarpRow own = warp.rows[row];
  if (own.target == nullptr) return;
  const int64_t offset = column * plan.row.dense_column_bytes;
  const auto first = Pack<T, kVector>::load(own.source + offset);
  Pack<Acc, kVector> total;
#pragma unroll
  for (int i = 0; i < kVector; ++i) total[i] = first[i];
#pragma unroll 1
  for (unsigned rest = warp.duplicates[row]; rest != 0; rest &= rest - 1) {
    const auto value = Pack<T, kVector>::load(warp.rows[__ffs(rest) - 1].source + offset);
#pragma unroll
    for (int i = 0; i < kVector; ++i) total[i] = combine<Acc>(op, total[i], value[i]);
  }
#pragma unroll
  for (int i = 0; i < kVector; ++i) total[i] = scaled(plan.reduction, total[i]);
  atomic_combine(op, own.target + column * plan.row.table_column_bytes, total);
}

template <class T, int kVector>
__global__ __launch_bounds__(kAtomicThreads, half_occupancy(kAtomicThreads)) void scatter_atomic(
    const __grid_constant__ AtomicPlan plan, FaultSlot fault) {
  constexpr int kWarps = kAtomicThreads / kWarpSize;
  __shared__ WarpRows rows_by_warp[kWarps];
  gated(plan.gate, plan.walk.lists, fault, [&](bool& bad) {
    const int lane = threadIdx.x % kWarpSize;
    WarpRows& warp = rows_by_warp[threadIdx.x / kWarpSize];

    const uint64_t item =
        (uint64_t{blockIdx.x} * kWarps + threadIdx.x / kWarpSize) * plan.rows_per_warp + lane;
    WarpRow own{};
    if (lane < plan.rows_per_warp && item < static_cast<uint64_t>(plan.walk.items)) {
      own = plan.narrow ? locate_row<uint32_t>(plan, item, bad)
                        : locate_row<uint64_t>(plan, item, bad);
    }
    const unsigned sharers = __match_any_sync(kWholeWarp, reinterpret_cast<uintptr_t>(own.target));
    if (__ffs(sharers) - 1 != lane) own.target = nullptr;
    warp.rows[lane] = own;
    warp.duplicates[lane] = sharers & (sharers - 1);
    __syncwarp();

    const int64_t first_column = blockIdx.y * plan.tile.value();
    const auto cells = static_cast<uint32_t>(plan.rows_per_warp * plan.tile.value());
#pragma unroll 1
    for (uint32_t cell = lane; cell < cells; cell += kWarpSize) {
      const DivMod<uint32_t> place = plan.tile.divmod(cell);
      const int64_t column = first_column + place.remainder;
      if (column < plan.row.columns) reduce_column<T, kVector>(plan, warp, place.quotient, column);
    }
  });
}

// An element that received nothing keeps its bits, so sums that a shut gate left at 0 write
// nothing.
template <class T>
__global__ __launch_bounds__(kAtomicThreads) void add_rounded(AddRounded plan) {
  T* table = reinterpret_cast<T*>(plan.table);
#pragma unroll 4
  for (int64_t i = int64_t{blockIdx.x} * kAtomicThreads + threadIdx.x; i < plan.count;
       i += int64_t{gridDim.x} * kAtomicThreads) {
    const float sum = plan.sums[i];
    if (sum != 0) table[i] = static_cast<T>(static_cast<float>(table[i]) + sum);
  }
}

auto kernel_for(const AtomicPlan& plan) {
  switch (plan.dtype) {
    case Dtype::kHalf:
      return scatter_atomic<__half, 1>;
    case Dtype::kBFloat16:
      return scatter_atomic<__nv_bfloat16, 1>;
    case Dtype::kFloat:
      return plan.row.vector == 4 ? scatter_atomic<float, 4> : scatter_atomic<float, 1>;
    case Dtype::kDouble:
      return scatter_atomic<double, 1>;
    case Dtype::kInt32:
      return scatter_atomic<int32_t, 1>;
    default:
      return scatter_atomic<int64_t, 1>;
  }
}

}  // namespace

cudaError_t launch(const AtomicPlan& plan, FaultSlot fault, cudaStream_t stream) {
  const dim3 blocks(plan.grid.blocks, plan.column_blocks);
  kernel_for(plan)<<<blocks, plan.grid.threads, 0, stream>>>(plan, fault);
  return cudaGetLastError();
}

cudaError_t launch(const AddRounded& plan, const DeviceLimits& limits, cudaStream_t stream) {
  const Grid grid = strided_grid(ceil_div<int64_t>(plan.count, 4), kAtomicThreads, limits);
  auto* kernel = plan.dtype == Dtype::kHalf ? add_rounded<__half> : add_rounded<__nv_bfloat16>;
  kernel<<<grid.blocks, grid.threads, 0, stream>>>(plan);
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::inline indexing
