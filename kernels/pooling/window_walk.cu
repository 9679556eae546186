// The kernel of a WindowWalkPlan: small or overlapping windows, and every gradient.

#include "kernels/pooling/launch.h"
#include "kernels/pooling/window_strip.cuh"

namespace surefoot::kernels::pooling {
namespace {

// A thread's last few row sums, as [row][warp][word][lane] in shared memory. No other thread reads
// them, so there are no barriers, and a warp's words are adjacent, so there are no bank conflicts.
template <class Sum>
class Ring {
 public:
  __device__ __forceinline__ explicit Ring(const WindowWalkPlan& plan)
      : row_bytes_(blockDim.x * sizeof(Sum)), mask_(plan.shared_bytes - 1) {
    const unsigned lane = threadIdx.x % kWarpSize;
    own_ = (threadIdx.x - lane) * sizeof(Sum) + lane * sizeof(Word);
    keep(own_);
    keep(row_bytes_);
    keep(mask_);
  }

  __device__ __forceinline__ Sum get(unsigned row) const {
    Word words[kWords];
#pragma unroll
    for (int i = 0; i < kWords; ++i) words[i] = words_of(row)[i * kWarpSize];
    Sum sum;
    memcpy(&sum, words, sizeof(sum));
    return sum;
  }

  __device__ __forceinline__ void put(unsigned row, const Sum& sum) {
    Word words[kWords];
    memcpy(words, &sum, sizeof(sum));
#pragma unroll
    for (int i = 0; i < kWords; ++i) words_of(row)[i * kWarpSize] = words[i];
  }

 private:
  using Word = WordOf<alignof(Sum)>;
  static constexpr int kWords = sizeof(Sum) / sizeof(Word);

  __device__ __forceinline__ Word* words_of(unsigned row) const {
    extern __shared__ uint4 rings[];
    return reinterpret_cast<Word*>(reinterpret_cast<std::byte*>(rings) +
                                   ((row * row_bytes_ + own_) & mask_));
  }

  unsigned row_bytes_;
  unsigned mask_;
  unsigned own_;  // this thread's offset in a row
};

// The blocks that a multiprocessor must hold, where eight is half occupancy. Vectors of eight, or a
// loop over batches, would spill in so few registers. A batch has 48 bytes a thread in flight. From
// compute capability 10.0, vectors of eight need the registers of one more block.
template <class A, bool kOneBatch>
constexpr int kMinBlocks =
    A::kVectorSize < kMaxVectorSize ? (kOneBatch ? 8 : 5)
                                    : (kOneBatch ? 7 : 5) - resident_blocks(0, 1);

template <class A, bool kOneBatch>
__global__ void __launch_bounds__(kWalkThreads, kMinBlocks<A, kOneBatch>)
    walk_windows(const __grid_constant__ WindowWalkPlan plan) {
  using Index = typename A::Index;
  using Sum = typename A::Sum;

  const Index number = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  if (number >= Index(plan.count)) return;
  const Strip<A, kOneBatch> strip(plan, number);

  Ring<Sum> ring(plan);
  Index ring_end = 0;  // the ring holds the source rows just before this one
#pragma unroll 1
  for (Index row = strip.rows.begin; row < strip.rows.end; ++row) {
    auto [tap, end] = plan.layout.rows.taps[row];
    Sum sum{};
#pragma unroll 1
    for (; tap < ring_end; ++tap) sum.add(ring.get(tap));
#pragma unroll 1
    for (; tap < end; ++tap) {
      const Sum fresh = strip.sum_of_row(tap);
      if (plan.ring_rows != 0) ring.put(tap, fresh);
      sum.add(fresh);
    }
    if (plan.ring_rows != 0) ring_end = end;
    strip.store(row, sum);
  }
}

}  // namespace

cudaError_t launch(const WindowWalkPlan& plan, cudaStream_t stream) {
  with_loader(plan.layout.dtype, plan.layout.load, [&]<class A>(A) {
    const auto kernel = plan.one_batch ? walk_windows<A, true> : walk_windows<A, false>;
    kernel<<<plan.grid.blocks, plan.grid.threads, plan.shared_bytes, stream>>>(plan);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::pooling
