// The general copy: threads follow the target, and each finds its words in the source.
#pragma once

#include "kernels/common/fast_divisor.h"
#include "kernels/common/grid.h"
#include "kernels/copies/copy.h"

namespace surefoot::kernels::copies {

inline constexpr int kRemapThreads = 256;
// Counted: wider words take fewer instructions if each is located and stored by itself.
inline constexpr int kMaxPackedWordBytes = 4;

// Estimated: enough loads in flight, and few enough instructions before the first of them.
constexpr int words_per_thread(int word_bytes) { return word_bytes == kMaxWordBytes ? 2 : 4; }

// What a thread stores.
enum class RemapPath : uint8_t {
  kWords,     // several words, each located by itself
  kRuns,      // 16 bytes, from narrow words that are adjacent in the source's rows
  kPatterns,  // 16 bytes, from narrow words that lie in the same pattern for every thread
};

struct RemapAxis {
  FastDivisor size;
  int64_t stride_bytes;
  AxisMap<int32_t> map;
  bool is_plain;
};

struct RemapPlan {
  std::byte* target;
  const std::byte* source;
  Readable storage;
  Pattern filler;
  Edge edge;
  int word_bytes;
  RemapPath path;
  int head_words;  // for kRuns: from the last 16-byte boundary to the target
  // For kPatterns: from a vector's first word to each. The axes and `words` then count vectors.
  int64_t pattern_bytes[kMaxWordBytes];
  uint32_t words;
  Grid grid;
  int rank;
  RemapAxis axes[kLaunchBits];
};

// `copy` fits one launch.
RemapPlan plan_remap(Copy copy);

}  // namespace surefoot::kernels::copies
