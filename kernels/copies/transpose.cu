// A block takes one tile. Shared memory is always accessed by the word, so either pass can be wide
// whatever the other is.

#include "kernels/common/word.cuh"
#include "kernels/copies/launch.h"

namespace surefoot::kernels::copies {
namespace {

// A thread's part in one pass: kSteps packs of kWidth words, of which the first `count` exist.
template <class Word, int kWidth>
struct Share {
  static constexpr int kSteps = kTileBytes / (kTransposeThreads * kWidth * sizeof(Word));

  // The extents are what is left of the tensor, from the tile's corner on.
  __device__ __forceinline__ Share(const TilePass& pass, int fast_extent, int slow_extent) {
    const int fast = (threadIdx.x & ((1 << pass.lane_bits) - 1)) * kWidth;
    const int slow = threadIdx.x >> pass.lane_bits;
    offset_bytes = fast * pass.fast.stride_bytes + slow * pass.slow.stride_bytes;
    shared_bytes = fast * pass.fast.shared_stride_bytes + slow * pass.slow.shared_stride_bytes;

    const TileSide& side = pass.steps_fast ? pass.fast : pass.slow;
    step_bytes = side.stride_bytes * (1 << pass.step_bits);
    shared_step_bytes = side.shared_stride_bytes << pass.step_bits;
    const int left = pass.steps_fast ? fast_extent - fast : slow_extent - slow;
    count = fast < fast_extent && slow < slow_extent ? ((left - 1) >> pass.step_bits) + 1 : 0;
  }

  int64_t offset_bytes;
  int64_t step_bytes;
  int shared_bytes;
  int shared_step_bytes;
  int count;
};

template <class Word>
__device__ __forceinline__ Word& word_at(std::byte* tile, int offset_bytes) {
  return *reinterpret_cast<Word*>(tile + offset_bytes);
}

template <class Word, int kWidth>
__device__ __forceinline__ void read_tile(const TilePass& pass, const std::byte* source,
                                          std::byte* tile, int fast_extent, int slow_extent) {
  const Share<Word, kWidth> share(pass, fast_extent, slow_extent);
  constexpr int kSteps = Share<Word, kWidth>::kSteps;
  using Loaded = WordOf<kWidth * sizeof(Word)>;
  Loaded loaded[kSteps] = {};
  source += share.offset_bytes;
#pragma unroll
  for (int step = 0; step < kSteps; ++step, source += share.step_bytes) {
    if (step < share.count) loaded[step] = *reinterpret_cast<const Loaded*>(source);
  }
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    const auto pack = Pack<Word, kWidth>::load(&loaded[step]);
    const int first = share.shared_bytes + step * share.shared_step_bytes;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      word_at<Word>(tile, first + i * pass.fast.shared_stride_bytes) = pack[i];
    }
  }
}

template <class Word, int kWidth>
__device__ __forceinline__ void write_tile(const TilePass& pass, std::byte* target, std::byte* tile,
                                           int fast_extent, int slow_extent) {
  const Share<Word, kWidth> share(pass, fast_extent, slow_extent);
  target += share.offset_bytes;
#pragma unroll
  for (int step = 0; step < share.kSteps; ++step, target += share.step_bytes) {
    const int first = share.shared_bytes + step * share.shared_step_bytes;
    Pack<Word, kWidth> pack;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      pack[i] = word_at<Word>(tile, first + i * pass.fast.shared_stride_bytes);
    }
    if (step < share.count) pack.store(target);
  }
}

template <class Word>
__global__ __launch_bounds__(kTransposeThreads, half_occupancy(kTransposeThreads)) void transpose(
    const __grid_constant__ TransposePlan plan) {
  __shared__ alignas(kMaxWordBytes) std::byte tile[kTileBytes + kTilePaddingBytes];
  const std::byte* source = plan.source;
  std::byte* target = plan.target;
  uint32_t rest = blockIdx.x;
  const auto step_along = [&](const TileAxis& axis) {
    const auto [quotient, remainder] = axis.size.divmod(rest);
    rest = quotient;
    source += remainder * axis.source_stride_bytes;
    target += remainder * axis.target_stride_bytes;
    return static_cast<int>(remainder);
  };
  const int columns = plan.sizes[0] - (step_along(plan.axes[0]) << plan.side_bits[0]);
  const int rows = plan.sizes[1] - (step_along(plan.axes[1]) << plan.side_bits[1]);
#pragma unroll 1
  for (int a = 2; a < plan.rank; ++a) step_along(plan.axes[a]);

  constexpr int kWide = kMaxWordBytes / sizeof(Word);
  plan.read.is_wide ? read_tile<Word, kWide>(plan.read, source, tile, rows, columns)
                    : read_tile<Word, 1>(plan.read, source, tile, rows, columns);
  __syncthreads();
  plan.write.is_wide ? write_tile<Word, kWide>(plan.write, target, tile, columns, rows)
                     : write_tile<Word, 1>(plan.write, target, tile, columns, rows);
}

}  // namespace

cudaError_t launch(const TransposePlan& plan, cudaStream_t stream) {
  with_word(plan.word_bytes, [&](auto word) {
    transpose<decltype(word)><<<plan.grid.blocks, plan.grid.threads, 0, stream>>>(plan);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::copies
