// Threads follow the target, so a warp's stores are adjacent. Its loads are as adjacent as the
// source's innermost stride lets them be.

#include "kernels/common/realign.cuh"
#include "kernels/common/word.cuh"
#include "kernels/copies/launch.h"

namespace surefoot::kernels::copies {
namespace {

struct Place {
  const std::byte* address;
  int32_t signs;  // of all its coordinates, so negative if it is the filler's

  __device__ __forceinline__ Place moved(int32_t coordinate, int64_t stride_bytes) const {
    return {address + coordinate * stride_bytes, signs | coordinate};
  }

  template <class Word>
  __device__ __forceinline__ Word load(const Pattern& filler) const {
    Word word = *reinterpret_cast<const Word*>(&filler);
    if (signs >= 0) word = *reinterpret_cast<const Word*>(address);
    return word;
  }
};

// Finds in the source some positions, which count along the axes from `first_axis` outwards.
template <int kCount>
__device__ __forceinline__ void locate(const RemapPlan& plan, int first_axis,
                                       uint32_t (&positions)[kCount], Place (&places)[kCount]) {
#pragma unroll
  for (Place& place : places) place = {plan.source, 0};
#pragma unroll 1
  for (int a = first_axis; a < plan.rank; ++a) {
    const RemapAxis& axis = plan.axes[a];
    int32_t coordinates[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const auto [quotient, remainder] = axis.size.divmod(positions[i]);
      positions[i] = quotient;
      coordinates[i] = remainder;
    }
    if (!axis.is_plain) {
#pragma unroll
      for (int32_t& coordinate : coordinates) coordinate = axis.map(coordinate);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) places[i] = places[i].moved(coordinates[i], axis.stride_bytes);
  }
}

// A thread takes every kRemapThreads-th word of its block's. Past the end, positions wrap round to
// the start, so only the stores need a test.
template <class Word>
__global__ __launch_bounds__(kRemapThreads, half_occupancy(kRemapThreads)) void remap_words(
    const __grid_constant__ RemapPlan plan) {
  constexpr int kCount = words_per_thread(sizeof(Word));
  const uint32_t first = blockIdx.x * (kRemapThreads * kCount) + threadIdx.x;
  uint32_t positions[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) positions[i] = first + i * kRemapThreads;
  Place places[kCount];
  locate(plan, 0, positions, places);

  Word words[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) words[i] = places[i].template load<Word>(plan.filler);
  Word* target = reinterpret_cast<Word*>(plan.target) + first;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (first + i * kRemapThreads < plan.words) target[i * kRemapThreads] = words[i];
  }
}

template <class Word>
using Vector = Pack<Word, kMaxWordBytes / sizeof(Word)>;

// A vector whose words are adjacent in the source too, at any alignment.
template <class Word>
__device__ __forceinline__ Vector<Word> load_run(const RemapPlan& plan, uint32_t row,
                                                 int32_t source_column) {
  uint32_t rows[1] = {row};
  Place places[1];
  locate(plan, 1, rows, places);
  const Place start = places[0].moved(source_column, sizeof(Word));
  uint4 bytes = *reinterpret_cast<const uint4*>(&plan.filler);
  if (start.signs >= 0) bytes = load_vector(start.address, kWholeVector, plan.storage);
  return Vector<Word>::load(&bytes);
}

// Any other vector, a word at a time. It may run on into the next row.
template <class Word>
__device__ __forceinline__ Vector<Word> load_words(const RemapPlan& plan, uint32_t row,
                                                   int32_t column) {
  const RemapAxis& inner = plan.axes[0];
  const auto size = static_cast<int32_t>(inner.size.value());
  uint32_t rows[2] = {row, row + 1};
  Place places[2];
  locate(plan, 1, rows, places);
  Vector<Word> vector;
#pragma unroll
  for (int i = 0; i < kMaxWordBytes / sizeof(Word); ++i) {
    const bool is_next = i != 0 && column + i >= size;
    const int32_t coordinate = inner.map(is_next ? column + i - size : column + i);
    const Place start = is_next ? places[1] : places[0];
    vector[i] = start.moved(coordinate, inner.stride_bytes).template load<Word>(plan.filler);
  }
  return vector;
}

// A thread fills 16 aligned bytes of the target, wherever rows begin and end. If the target itself
// is misaligned, the first thread stores some of the second's words too.
template <class Word>
__global__ __launch_bounds__(kRemapThreads, half_occupancy(kRemapThreads)) void remap_vectors(
    const __grid_constant__ RemapPlan plan) {
  constexpr int kCount = kMaxWordBytes / sizeof(Word);
  const int head = reinterpret_cast<uintptr_t>(plan.target) % kMaxWordBytes / sizeof(Word);
  const int aligned = (blockIdx.x * kRemapThreads + threadIdx.x) * kCount - head;
  const uint32_t first = max(aligned, 0);
  const RemapAxis& inner = plan.axes[0];
  const auto [row, column] = inner.size.divmod(first);

  // A warp takes one way or the other, so that it waits for memory once.
  const int32_t source_column = column - inner.map.lead;
  const bool is_run = inner.stride_bytes == sizeof(Word) && source_column >= 0 &&
                      source_column + kCount <= inner.map.source_size &&
                      column + kCount <= static_cast<uint32_t>(inner.size.value());
  const Vector<Word> vector = __all_sync(kWholeWarp, is_run)
                                  ? load_run<Word>(plan, row, source_column)
                                  : load_words<Word>(plan, row, column);

  Word* target = reinterpret_cast<Word*>(plan.target) + first;
  if (aligned >= 0 && first + kCount <= plan.words) return vector.store(target);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (first + i < plan.words) target[i] = vector[i];
  }
}

}  // namespace

cudaError_t launch(const RemapPlan& plan, cudaStream_t stream) {
  with_word(plan.word_bytes, [&](auto word) {
    using Word = decltype(word);
    auto* kernel = remap_words<Word>;
    if constexpr (sizeof(Word) < kMaxWordBytes) {
      if (plan.packs) kernel = remap_vectors<Word>;
    }
    kernel<<<plan.grid.blocks, plan.grid.threads, 0, stream>>>(plan);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::copies
