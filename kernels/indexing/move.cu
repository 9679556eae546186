// A tile is consecutive items, and a thread takes every kMoveThreads-th of them, so a warp's
// accesses are adjacent on the direct side and within each row of the table.

#include "kernels/common/realign.cuh"
#include "kernels/common/word.cuh"
#include "kernels/indexing/launch.h"
#include "kernels/indexing/walk.cuh"

namespace surefoot::kernels::indexing {
namespace {

// The 64-bit twin's divisions need more registers than half occupancy leaves.
template <class Offset>
constexpr int kMinBlocks =
    half_occupancy(kMoveThreads) / (std::is_same_v<Offset, uint32_t> ? 1 : 2);

// Threads past the end repeat the last item: storing the same bytes twice is harmless, and cheaper
// than testing before every access.
template <class Offset, int kCount>
__device__ __forceinline__ Located<Offset, kCount> locate_own(const Walk& walk, unsigned tile,
                                                              bool& bad) {
  const Offset first = Offset{tile} * (kMoveThreads * kCount) + threadIdx.x;
  Offset items[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    items[i] = min(first + i * kMoveThreads, static_cast<Offset>(walk.items - 1));
  }
  return locate(walk, items, bad);
}

// One located item, spread along the plan's RepeatedAxis. The last rows repeat in the same way.
__device__ __forceinline__ Located<uint32_t, kRepeatsPerThread> spread(
    const Located<uint32_t, 1>& first, const RepeatedAxis& repeat) {
  const uint32_t last = repeat.size - 1 - first.outer[0] * kRepeatsPerThread;
  Located<uint32_t, kRepeatsPerThread> at;
#pragma unroll
  for (uint32_t i = 0; i < kRepeatsPerThread; ++i) {
    at.direct[i] = first.direct[0] + min(i, last) * repeat.direct_bytes;
    at.table[i] = first.table[0] + uint64_t{min(i, last)} * repeat.table_bytes;
    at.usable[i] = first.usable[0];
  }
  return at;
}

// Calls body(tile, bad, is_open) for each of the block's tiles, behind the gate.
template <class Body>
__device__ __forceinline__ void for_own_tiles(const MovePlan& plan, const KernelCheck& check,
                                              Body body) {
  if (check.gate == Gate::kUndo && check.slot.flags->failed == 0) return;
  gated(check, plan.walk.lists, [&](bool& bad, auto is_open) {
    unsigned tile = blockIdx.x;
#pragma unroll 1
    do {
      body(tile, bad, is_open);
    } while ((tile += gridDim.x) < plan.grid.blocks);
  });
}

template <class Word, MoveDirection kDirection, class Offset, int kCount, class IsOpen>
__device__ __forceinline__ void move(const MovePlan& plan, const Located<Offset, kCount>& at,
                                     IsOpen is_open) {
  const auto direct = [&](int i) { return reinterpret_cast<Word*>(plan.direct + at.direct[i]); };
  const auto table = [&](int i) { return reinterpret_cast<Word*>(plan.table + at.table[i]); };
  Word words[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    words[i] = *reinterpret_cast<const Word*>(&plan.constant);
    if constexpr (kDirection == MoveDirection::kRead) {
      if (at.usable[i]) words[i] = *table(i);
    } else {
      if (plan.direct != nullptr) words[i] = *direct(i);
    }
  }
  if (!is_open()) return;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if constexpr (kDirection == MoveDirection::kRead) {
      *direct(i) = words[i];
    } else {
      if (at.usable[i]) *table(i) = words[i];
    }
  }
}

template <class Word, MoveDirection kDirection, class Offset>
__global__ __launch_bounds__(kMoveThreads, kMinBlocks<Offset>) void move_words(
    const __grid_constant__ MovePlan plan, KernelCheck check) {
  for_own_tiles(plan, check, [&](unsigned tile, bool& bad, auto is_open) {
    move<Word, kDirection>(plan, locate_own<Offset, kWordsPerThread>(plan.walk, tile, bad),
                           is_open);
  });
}

template <class Word, MoveDirection kDirection>
__global__ __launch_bounds__(kMoveThreads, half_occupancy(kMoveThreads)) void move_repeated(
    const __grid_constant__ MovePlan plan, KernelCheck check) {
  for_own_tiles(plan, check, [&](unsigned tile, bool& bad, auto is_open) {
    move<Word, kDirection>(plan, spread(locate_own<uint32_t, 1>(plan.walk, tile, bad), plan.repeat),
                           is_open);
  });
}

// The walk locates the start of a run, and its innermost coordinate counts the destination's
// vectors.
template <MoveDirection kDirection, class Offset>
__global__ __launch_bounds__(kMoveThreads, kMinBlocks<Offset>) void move_realigned(
    const __grid_constant__ MovePlan plan, KernelCheck check) {
  using Signed = std::make_signed_t<Offset>;
  constexpr bool kReads = kDirection == MoveDirection::kRead;
  for_own_tiles(plan, check, [&](unsigned tile, bool& bad, auto is_open) {
    const auto at = locate_own<Offset, kVectorsPerThread>(plan.walk, tile, bad);
    std::byte* destinations[kVectorsPerThread];
    uint4 vectors[kVectorsPerThread];
    const std::byte* sources[kVectorsPerThread];
    ByteMask masks[kVectorsPerThread];
    ByteMask wanted[kVectorsPerThread];
#pragma unroll
    for (int i = 0; i < kVectorsPerThread; ++i) {
      std::byte* to = kReads ? plan.direct + at.direct[i] : plan.table + at.table[i];
      const std::byte* from = kReads ? plan.table + at.table[i] : plan.direct + at.direct[i];
      const auto start = static_cast<Signed>(at.inner[i] * kMaxWordBytes -
                                             reinterpret_cast<uintptr_t>(to) % kMaxWordBytes);
      masks[i] = kReads || at.usable[i]
                     ? bytes_in_run(start, static_cast<Signed>(plan.realigned_run_bytes))
                     : 0;
      destinations[i] = to + start;
      vectors[i] = *reinterpret_cast<const uint4*>(&plan.constant);
      sources[i] = from + start;
      wanted[i] = (kReads ? at.usable[i] : plan.direct != nullptr) ? masks[i] : 0;
    }
    load_vectors(sources, wanted, plan.source, vectors);
    if (!is_open()) return;
#pragma unroll
    for (int i = 0; i < kVectorsPerThread; ++i) store_vector(destinations[i], vectors[i], masks[i]);
  });
}

template <MoveDirection kDirection, class Offset>
void launch_as(const MovePlan& plan, KernelCheck check, cudaStream_t stream) {
  const unsigned blocks = check.gate == Gate::kSelfCheck ? plan.checking_blocks : plan.grid.blocks;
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
  kernel<<<blocks, plan.grid.threads, 0, stream>>>(plan, check);
}

template <MoveDirection kDirection>
void launch_towards(const MovePlan& plan, KernelCheck check, cudaStream_t stream) {
  plan.narrow ? launch_as<kDirection, uint32_t>(plan, check, stream)
              : launch_as<kDirection, uint64_t>(plan, check, stream);
}

}  // namespace

cudaError_t launch(const MovePlan& plan, KernelCheck check, cudaStream_t stream) {
  plan.direction == MoveDirection::kRead
      ? launch_towards<MoveDirection::kRead>(plan, check, stream)
      : launch_towards<MoveDirection::kWrite>(plan, check, stream);
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::indexing
