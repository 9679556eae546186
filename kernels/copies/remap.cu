// Threads follow the target, so a warp's stores are adjacent. Its loads are as adjacent as the
// source's innermost stride lets them be.

#include "kernels/common/realign.cuh"
#include "kernels/common/word.cuh"
#include "kernels/copies/launch.h"

namespace surefoot::kernels::copies {
namespace {

struct Place {
  const std::byte* address;
  int32_t signs;  // of all its coordinates

  __device__ __forceinline__ bool is_filled() const { return signs < 0; }
};

// Finds in the source some positions, which count along the axes from `first_axis` outwards. Past
// the end they wrap round to the start, so only stores need a test.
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
      const AxisMap<int32_t> map = axis.map;
#pragma unroll
      for (int i = 0; i < kCount; ++i) places[i].signs |= coordinates[i] = map(coordinates[i]);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) places[i].address += coordinates[i] * axis.stride_bytes;
  }
}

// A thread takes every kRemapThreads-th word of its block's.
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
  for (int i = 0; i < kCount; ++i) {
    words[i] = *reinterpret_cast<const Word*>(&plan.filler);
    if (!places[i].is_filled()) words[i] = *reinterpret_cast<const Word*>(places[i].address);
  }
  Word* target = reinterpret_cast<Word*>(plan.target) + first;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    if (first + i * kRemapThreads < plan.words) target[i * kRemapThreads] = words[i];
  }
}

__device__ __forceinline__ Place locate(const RemapPlan& plan, int first_axis, uint32_t position) {
  uint32_t positions[1] = {position};
  Place places[1];
  locate(plan, first_axis, positions, places);
  return places[0];
}

template <class Word>
using Vector = Pack<Word, kMaxWordBytes / sizeof(Word)>;

// The loads of a warp are spread wider than in remap_words, but the L1 cache joins them.
template <class Word>
__global__ __launch_bounds__(kRemapThreads, half_occupancy(kRemapThreads)) void remap_patterns(
    const __grid_constant__ RemapPlan plan) {
  constexpr int kCount = kMaxWordBytes / sizeof(Word);
  const uint32_t position = blockIdx.x * kRemapThreads + threadIdx.x;
  if (position >= plan.words) return;
  const Place place = locate(plan, 0, position);
  Vector<Word> vector = Vector<Word>::load(&plan.filler);
  if (!place.is_filled()) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      vector[i] = *reinterpret_cast<const Word*>(place.address + plan.pattern_bytes[i]);
    }
  }
  vector.store(reinterpret_cast<uint4*>(plan.target) + position);
}

// A word at a time: `own` of them from `column` of `row` on, and the rest from the next row's
// start.
template <class Word>
__device__ __forceinline__ Vector<Word> load_words(const RemapPlan& plan, Place row, Place next,
                                                   int32_t column, int32_t own) {
  constexpr int kCount = kMaxWordBytes / sizeof(Word);
  const AxisMap<int32_t> map = plan.axes[0].map;
  const auto* words = reinterpret_cast<const Word*>(row.address);
  const auto* next_words = reinterpret_cast<const Word*>(next.address);
  Vector<Word> vector = Vector<Word>::load(&plan.filler);
  if (plan.edge != Edge::kFill) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const bool is_own = i == 0 || i < own;
      vector[i] = __ldg((is_own ? words : next_words) + map((is_own ? column : -own) + i));
    }
    return vector;
  }
  // The map only shifts, so each row gives one run of adjacent words.
  const int32_t start = column - map.lead;
  const int32_t next_start = -own - map.lead;
  const uint32_t size = row.is_filled() ? 0 : map.source_size;
  const uint32_t next_size = next.is_filled() ? 0 : map.source_size;
  words += start;
  next_words += next_start;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const bool is_own = i == 0 || i < own;
    const uint32_t source_column = (is_own ? start : next_start) + i;
    if (source_column >= (is_own ? size : next_size)) continue;
    vector[i] = __ldg((is_own ? words : next_words) + i);
  }
  return vector;
}

// For narrow words that are adjacent in the source's rows. A thread fills 16 aligned bytes of the
// target, wherever rows begin and end. If the target itself is misaligned, the first thread stores
// some of the second's words too.
template <class Word>
__global__ __launch_bounds__(kRemapThreads, half_occupancy(kRemapThreads)) void remap_runs(
    const __grid_constant__ RemapPlan plan) {
  constexpr int kCount = kMaxWordBytes / sizeof(Word);
  const int aligned = (blockIdx.x * kRemapThreads + threadIdx.x) * kCount - plan.head_words;
  const uint32_t first = max(aligned, 0);
  const RemapAxis& inner = plan.axes[0];
  const auto [row_number, column] = inner.size.divmod(first);
  const int32_t own = static_cast<int32_t>(inner.size.value()) - column;
  const Place row = locate(plan, 1, row_number);

  // A vector that lies inside a row of the source is cut from the two aligned ones that cover it.
  const int32_t start = column - inner.map.lead;
  const std::byte* address = row.address + int64_t{start} * sizeof(Word);
  const unsigned shift = reinterpret_cast<uintptr_t>(address) % kMaxWordBytes;
  const std::byte* cover = address - shift;
  const bool is_run = own >= kCount && (start | row.signs) >= 0 &&
                      start + kCount <= inner.map.source_size && cover >= plan.storage.begin &&
                      cover + 2 * kMaxWordBytes <= plan.storage.end;
  Vector<Word> vector;
  if (__all_sync(kWholeWarp, is_run)) {  // a warp goes one way, so that it waits for memory once
    const auto* pair = reinterpret_cast<const uint4*>(cover);
    const uint4 bytes = shift_pair(pair[0], pair[1], shift);
    vector = Vector<Word>::load(&bytes);
  } else {
    const Place next = own < kCount ? locate(plan, 1, row_number + 1) : row;
    vector = load_words<Word>(plan, row, next, column, own);
  }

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
    if constexpr (sizeof(Word) <= kMaxPackedWordBytes) {
      if (plan.path == RemapPath::kRuns) kernel = remap_runs<Word>;
      if (plan.path == RemapPath::kPatterns) kernel = remap_patterns<Word>;
    }
    kernel<<<plan.grid.blocks, plan.grid.threads, 0, stream>>>(plan);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::copies
