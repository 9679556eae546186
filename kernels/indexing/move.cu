// A block takes consecutive items, and a thread takes every kMoveThreads-th of them, so a warp's
// accesses are adjacent on the dense side and within each row of the table.

#include "kernels/common/realign.cuh"
#include "kernels/common/word.cuh"
#include "kernels/indexing/launch.h"
#include "kernels/indexing/walk.cuh"

namespace surefoot::kernels::inline indexing {
namespace {

// The 64-bit twin's divisions need more registers than half occupancy leaves.
template <class Offset>
constexpr int kMinBlocks =
    half_occupancy(kMoveThreads) / (std::is_same_v<Offset, uint32_t> ? 1 : 2);

// Threads past the end repeat the last item: storing the same bytes twice is harmless, and cheaper
// than guarding every access.
template <class Offset, int kCount>
__device__ __forceinline__ Located<Offset, kCount> locate_own(const Walk& walk, bool& bad) {
  const Offset first = Offset{blockIdx.x} * (kMoveThreads * kCount) + threadIdx.x;
  Offset items[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    items[i] = min(first + i * kMoveThreads, static_cast<Offset>(walk.items - 1));
  }
  return locate(walk, items, bad);
}

// One located item, spread along the plan's Repeat. The last rows repeat in the same way.
__device__ __forceinline__ Located<uint32_t, kRepeatsPerThread> spread(
    const Located<uint32_t, 1>& first, const Repeat& repeat) {
  const uint32_t last = repeat.size - 1 - first.outer[0] * kRepeatsPerThread;
  Located<uint32_t, kRepeatsPerThread> at;
#pragma unroll
  for (uint32_t i = 0; i < kRepeatsPerThread; ++i) {
    at.dense[i] = first.dense[0] + min(i, last) * repeat.dense_bytes;
    at.table[i] = first.table[0] + uint64_t{min(i, last)} * repeat.table_bytes;
    at.usable[i] = first.usable[0];
  }
  return at;
}

template <class Word, Direction kDirection, class Offset, int kCount>
__device__ __forceinline__ void move(const MovePlan& plan, const Located<Offset, kCount>& at) {
  const auto dense = [&](int i) { return reinterpret_cast<Word*>(plan.dense + at.dense[i]); };
  const auto table = [&](int i) { return reinterpret_cast<Word*>(plan.table + at.table[i]); };
  Word words[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    words[i] = *reinterpret_cast<const Word*>(&plan.constant);
    if constexpr (kDirection == Direction::kRead) {
      if (at.usable[i]) words[i] = *table(i);
    } else {
      if (plan.dense != nullptr) words[i] = *dense(i);
    }
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if constexpr (kDirection == Direction::kRead) {
      *dense(i) = words[i];
    } else {
      if (at.usable[i]) *table(i) = words[i];
    }
  }
}

template <class Word, Direction kDirection, class Offset>
__global__ __launch_bounds__(kMoveThreads, kMinBlocks<Offset>) void move_words(
    const __grid_constant__ MovePlan plan, FaultSlot fault) {
  gated(plan.gate, plan.walk.lists, fault, [&](bool& bad) {
    move<Word, kDirection>(plan, locate_own<Offset, kWordsPerThread>(plan.walk, bad));
  });
}

template <class Word, Direction kDirection>
__global__ __launch_bounds__(kMoveThreads, half_occupancy(kMoveThreads)) void move_repeated(
    const __grid_constant__ MovePlan plan, FaultSlot fault) {
  gated(plan.gate, plan.walk.lists, fault, [&](bool& bad) {
    move<Word, kDirection>(plan, spread(locate_own<uint32_t, 1>(plan.walk, bad), plan.repeat));
  });
}

// The walk locates the start of a run, and its innermost coordinate counts the destination's
// chunks.
template <Direction kDirection, class Offset>
__global__ __launch_bounds__(kMoveThreads, kMinBlocks<Offset>) void move_realigned(
    const __grid_constant__ MovePlan plan, FaultSlot fault) {
  using Signed = std::make_signed_t<Offset>;
  constexpr bool kReads = kDirection == Direction::kRead;
  gated(plan.gate, plan.walk.lists, fault, [&](bool& bad) {
    const auto at = locate_own<Offset, kChunksPerThread>(plan.walk, bad);
    std::byte* destinations[kChunksPerThread];
    uint4 chunks[kChunksPerThread];
    ByteMask masks[kChunksPerThread];
#pragma unroll
    for (int i = 0; i < kChunksPerThread; ++i) {
      std::byte* to = kReads ? plan.dense + at.dense[i] : plan.table + at.table[i];
      const std::byte* from = kReads ? plan.table + at.table[i] : plan.dense + at.dense[i];
      const auto start = static_cast<Signed>(at.inner[i] * kMaxWordBytes -
                                             reinterpret_cast<uintptr_t>(to) % kMaxWordBytes);
      masks[i] = kReads || at.usable[i]
                     ? bytes_in_run(start, static_cast<Signed>(plan.realigned_run_bytes))
                     : 0;
      destinations[i] = to + start;
      chunks[i] = *reinterpret_cast<const uint4*>(&plan.constant);
      if (masks[i] != 0 && (kReads ? at.usable[i] : plan.dense != nullptr)) {
        chunks[i] = load_chunk(from + start, masks[i], plan.source);
      }
    }
#pragma unroll
    for (int i = 0; i < kChunksPerThread; ++i) store_chunk(destinations[i], chunks[i], masks[i]);
  });
}

template <Direction kDirection, class Offset>
void launch_as(const MovePlan& plan, FaultSlot fault, cudaStream_t stream) {
  const auto [blocks, threads] = plan.grid;
  auto* kernel = move_realigned<kDirection, Offset>;
  if (plan.realigned_run_bytes == 0) {
    with_word(plan.word_bytes, [&](auto word) {
      using Word = decltype(word);
      kernel = move_words<Word, kDirection, Offset>;
      if constexpr (sizeof(Word) < 8) {
        if (plan.repeat.size != 0) kernel = move_repeated<Word, kDirection>;
      }
    });
  }
  kernel<<<blocks, threads, 0, stream>>>(plan, fault);
}

template <Direction kDirection>
void launch_towards(const MovePlan& plan, FaultSlot fault, cudaStream_t stream) {
  plan.narrow ? launch_as<kDirection, uint32_t>(plan, fault, stream)
              : launch_as<kDirection, uint64_t>(plan, fault, stream);
}

}  // namespace

cudaError_t launch(const MovePlan& plan, FaultSlot fault, cudaStream_t stream) {
  plan.direction == Direction::kRead ? launch_towards<Direction::kRead>(plan, fault, stream)
                                     : launch_towards<Direction::kWrite>(plan, fault, stream);
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::inline indexing
