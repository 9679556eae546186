// Rows that are single elements. A lane keeps its own values, so duplicates are merged by shuffles,
// and only within a warp.

#include "kernels/common/peers.cuh"
#include "kernels/indexing/launch.h"
#include "kernels/indexing/scatter/atomic.cuh"
#include "kernels/indexing/walk.cuh"

namespace surefoot::kernels::indexing {
namespace {

// A warp's hash table, by which its lanes find those with the same target.
template <int kThreads>
class Buckets {
  static constexpr int kBits = 7;  // each lane clears four

 public:
  __device__ __forceinline__ Buckets() {
    __shared__ uint4 words[kThreads];
    words[threadIdx.x] = {};
    buckets_ = &words[threadIdx.x / kWarpSize * kWarpSize].x;
    __syncwarp();
  }

  // Lanes that have this one's target. Of the targets in a bucket, only the lowest lane's finds
  // its others, and the rest go alone.
  __device__ __forceinline__ unsigned sharers(uint64_t target) const {
    const unsigned peers = lanes_that_share(buckets_[hashed<kBits>(target)]);
    const bool follows = __shfl_sync(kWholeWarp, target, __ffs(peers) - 1) == target;
    const unsigned followers = __ballot_sync(kWholeWarp, follows);
    return follows ? peers & followers : 1U << threadIdx.x % kWarpSize;
  }

 private:
  uint32_t* buckets_;
};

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

// A lane's items in one turn of its warp, all loaded together.
template <class T, int kCount = kSinglesPerThread>
struct Singles {
  Located<uint32_t, kCount> at;
  T values[kCount];

  __device__ __forceinline__ Singles(const AtomicSinglesPlan& plan, uint32_t begin, uint32_t end,
                                     bool& bad) {
    const uint32_t first = begin + threadIdx.x % kWarpSize;
    const uint32_t last = end - 1;
    uint32_t items[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) items[i] = min(first + i * kWarpSize, last);
    uint32_t offsets[kCount];
    offsets_of(plan.walk, plan.walk.direct, items, offsets);
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if constexpr (std::is_same_v<T, int32_t>) {
        values[i] = 1;
        if (plan.direct == nullptr) continue;
      }
      values[i] = *reinterpret_cast<const T*>(plan.direct + offsets[i]);
    }
    at = locate(plan.walk, items, bad);
#pragma unroll
    for (int i = 0; i < kCount; ++i) at.usable[i] &= first + i * kWarpSize <= last;
  }

  // Calls send(i, total) in one of the lanes that share each target.
  template <int kThreads, class Send>
  __device__ __forceinline__ void merge(const Buckets<kThreads>& buckets, Reduce op,
                                        Send send) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const unsigned sharers = buckets.sharers(at.usable[i] ? at.table[i] : ~uint64_t{threadIdx.x});
      const auto total = merged_over_lanes<Accumulator<T>>(op, values[i], sharers);
      if (at.usable[i] && (sharers & lanes_below()) == 0) send(i, total);
    }
  }
};

__device__ __forceinline__ uint32_t warp_in_grid() {
  return blockIdx.x * (blockDim.x / kWarpSize) + threadIdx.x / kWarpSize;
}

template <class T, bool kSums, int kCount>
__global__ __launch_bounds__(kAtomicThreads, half_occupancy(kAtomicThreads)) void scatter_singles(
    const __grid_constant__ AtomicSinglesPlan plan, KernelCheck check) {
  using Acc = Accumulator<T>;
  const Buckets<kAtomicThreads> buckets;
  gated(check, plan.walk.lists, [&](bool& bad, auto is_open) {
    const Singles<T, kCount> own(plan, warp_in_grid() * kCount * kWarpSize, plan.walk.items, bad);
    if (!is_open()) return;
    const auto target = [&](int i) { return plan.table + own.at.table[i]; };
    if constexpr (kSums) {
      own.merge(buckets, Reduce::kSum,
                [&](int i, Acc total) { red_add(target(i), scaled(plan.reduction, total)); });
    } else {
      T seen[kCount];
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        if (own.at.usable[i]) seen[i] = load_extreme<T>(target(i));
      }
      own.merge(buckets, plan.reduction.op, [&](int i, Acc total) {
        atomic_extreme(plan.reduction.op, target(i), seen[i], total);
      });
    }
  });
}

template <class Bin>
__device__ __forceinline__ Bin* zeroed_bins(const AtomicSinglesPlan& plan) {
  extern __shared__ uint4 bin_words[];
  auto* bins = reinterpret_cast<Bin*>(bin_words);
#pragma unroll 1
  for (int bin = threadIdx.x; bin < plan.copies * plan.bins; bin += kBinnedThreads) bins[bin] = 0;
  __syncthreads();
  return bins;
}

// A histogram. Each block sums into copies of the table in shared memory, and adds them once.
template <class T>
__global__ __launch_bounds__(kBinnedThreads, half_occupancy(kBinnedThreads)) void scatter_binned(
    const __grid_constant__ AtomicSinglesPlan plan, KernelCheck check) {
  using Acc = Accumulator<T>;
  using Bin = std::conditional_t<std::is_same_v<T, int64_t>, unsigned long long, Acc>;
  Bin* bins = zeroed_bins<Bin>(plan);
  Bin* own_bins = bins + threadIdx.x / kWarpSize % plan.copies * plan.bins;
  const Buckets<kBinnedThreads> buckets;
  gated(check, plan.walk.lists, [&](bool& bad, auto is_open) {
    const auto turns = ceil_div<uint32_t>(plan.walk.items, kSinglesPerWarp);
#pragma unroll 1
    for (uint32_t turn = warp_in_grid(); turn < turns;
         turn += gridDim.x * (kBinnedThreads / kWarpSize)) {
      const Singles<T> own(plan, turn * kSinglesPerWarp, plan.walk.items, bad);
      own.merge(buckets, Reduce::kSum, [&](int i, Acc total) {
        atomicAdd(&own_bins[static_cast<uint32_t>(own.at.table[i]) / sizeof(Bin)],
                  static_cast<Bin>(total));
      });
    }
    __syncthreads();
    if (!is_open()) return;
#pragma unroll 1
    for (int bin = threadIdx.x; bin < plan.bins; bin += kBinnedThreads) {
      Bin sum = 0;  // and so it stays in a gap of the table
#pragma unroll 1
      for (int copy = 0; copy < plan.copies; ++copy) sum += bins[copy * plan.bins + bin];
      const auto total = static_cast<Acc>(sum);
      if (total != 0) red_add(plan.table + bin * sizeof(Bin), scaled(plan.reduction, total));
    }
  });
}

// Each block sums its own slice of the table in shared memory, so a half type is rounded once. An
// element that received nothing keeps its bits.
template <class T>
__global__ __launch_bounds__(kBinnedThreads, half_occupancy(kBinnedThreads)) void scatter_owned(
    const __grid_constant__ AtomicSinglesPlan plan, KernelCheck check) {
  float* bins = zeroed_bins<float>(plan);
  const uint32_t first_bin = blockIdx.x * plan.bins;
  const uint32_t first = blockIdx.x * plan.block_items;
  const uint32_t end = min(first + plan.block_items, plan.walk.items);
  const uint32_t warp_offset = threadIdx.x / kWarpSize * kSinglesPerWarp;
  gated(check, plan.walk.lists, [&](bool& bad, auto is_open) {
#pragma unroll 1
    for (uint32_t begin = first + warp_offset; begin < end; begin += kBinnedTurnItems) {
      const Singles<T> own(plan, begin, end, bad);
#pragma unroll
      for (int i = 0; i < kSinglesPerThread; ++i) {
        const uint32_t bin = static_cast<uint32_t>(own.at.table[i]) / sizeof(T) - first_bin;
        if (own.at.usable[i]) atomicAdd(&bins[bin], static_cast<float>(own.values[i]));
      }
    }
    __syncthreads();
    if (!is_open()) return;
#pragma unroll 1
    for (int bin = threadIdx.x; bin < plan.bins; bin += kBinnedTurnItems) {
      T* table = reinterpret_cast<T*>(plan.table) + first_bin + bin;
      float sums[kSinglesPerThread];
      T old[kSinglesPerThread];
#pragma unroll
      for (int i = 0; i < kSinglesPerThread; ++i) {
        sums[i] = bin + i * kBinnedThreads < plan.bins ? bins[bin + i * kBinnedThreads] : 0;
        if (sums[i] != 0) old[i] = table[i * kBinnedThreads];
      }
#pragma unroll
      for (int i = 0; i < kSinglesPerThread; ++i) {
        if (sums[i] == 0) continue;
        table[i * kBinnedThreads] = static_cast<float>(old[i]) + scaled(plan.reduction, sums[i]);
      }
    }
  });
}

}  // namespace

cudaError_t launch(const AtomicSinglesPlan& plan, KernelCheck check, cudaStream_t stream) {
  with_atomic_type(plan.dtype, [&]<class T>(T) {
    auto kernel = plan.bins != 0                      ? scatter_binned<T>
                  : plan.reduction.op != Reduce::kSum ? scatter_singles<T, false, kSinglesPerThread>
                  : plan.thread_items == 1            ? scatter_singles<T, true, 1>
                                                      : scatter_singles<T, true, kSinglesPerThread>;
    if constexpr (kIsHalfType<T>) {
      if (plan.block_items != 0) kernel = scatter_owned<T>;
    }
    const size_t shared_bytes = plan.copies * plan.bins * sizeof(Accumulator<T>);
    kernel<<<plan.grid.blocks, plan.grid.threads, shared_bytes, stream>>>(plan, check);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::indexing
