// Each lane of a warp locates one row, and the lanes that share a target elect the lowest. Groups
// of lanes then take the elected rows in turn, add up their duplicates in registers, and send one
// atomic. A hot row so costs one atomic for each warp, and not one for each of its entries.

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

struct WarpRows {
  const std::byte* source[kWarpSize];
  std::byte* target[kWarpSize];
  unsigned sharers[kWarpSize];  // the rows with the same target; 0 unless this one was elected
};

template <class T, int kVector>
__device__ __forceinline__ void reduce_row(const AtomicPlan& plan, const WarpRows& rows, int row,
                                           int lane_in_group) {
  const Reduce op = kVector > 1 ? Reduce::kSum : plan.reduction.op;
  const unsigned sharers = rows.sharers[row];
  if (sharers == 0) return;
  const int64_t step = int64_t{gridDim.y} << plan.row.lanes_log2;
#pragma unroll 1
  for (int64_t column = (blockIdx.y << plan.row.lanes_log2) + lane_in_group;
       column < plan.row.columns; column += step) {
    const int64_t offset = column * plan.row.dense_column_bytes;
    auto total = Pack<T, kVector>::load(rows.source[row] + offset);
#pragma unroll 1
    for (unsigned rest = sharers & (sharers - 1); rest != 0; rest &= rest - 1) {
      const auto value = Pack<T, kVector>::load(rows.source[__ffs(rest) - 1] + offset);
#pragma unroll
      for (int i = 0; i < kVector; ++i) total[i] = combine(op, total[i], value[i]);
    }
#pragma unroll
    for (int i = 0; i < kVector; ++i) total[i] = scaled(plan.reduction, total[i]);
    atomic_combine(op, rows.target[row] + column * plan.row.table_column_bytes, total);
  }
}

template <class T, int kVector>
__global__ __launch_bounds__(kAtomicThreads, half_occupancy(kAtomicThreads)) void scatter_atomic(
    const __grid_constant__ AtomicPlan plan, FaultSlot fault) {
  constexpr int kWarps = kAtomicThreads / kWarpSize;
  __shared__ WarpRows rows_by_warp[kWarps];
  gated(plan.gate, plan.walk.lists, fault, [&](bool& bad) {
    const int lane = threadIdx.x % kWarpSize;
    const int warp = threadIdx.x / kWarpSize;
    WarpRows& rows = rows_by_warp[warp];

    const uint64_t item = (uint64_t{blockIdx.x} * kWarps + warp) * plan.rows_per_warp + lane;
    std::byte* target = nullptr;
    if (lane < plan.rows_per_warp && item < static_cast<uint64_t>(plan.walk.items)) {
      const auto at = locate_one(plan.walk, item, bad);
      rows.source[lane] = plan.dense + at.dense[0];
      if (at.usable[0]) target = plan.table + at.table[0];
    }
    const unsigned sharers = __match_any_sync(kWholeWarp, reinterpret_cast<uintptr_t>(target));
    rows.target[lane] = target;
    rows.sharers[lane] = target != nullptr && __ffs(sharers) - 1 == lane ? sharers : 0;
    __syncwarp();

    const int groups = kWarpSize >> plan.row.lanes_log2;
#pragma unroll 1
    for (int row = lane >> plan.row.lanes_log2; row < plan.rows_per_warp; row += groups) {
      reduce_row<T, kVector>(plan, rows, row, lane & (plan.row.lanes() - 1));
    }
  });
}

auto kernel_for(const AtomicPlan& plan) {
  switch (plan.dtype) {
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

}  // namespace surefoot::kernels::inline indexing
