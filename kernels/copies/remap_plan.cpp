#include "kernels/copies/remap_plan.h"

#include <numeric>

namespace surefoot::kernels::copies {
namespace {

// Takes the target's first `count` words out of the axes, if every later `count` lie as they do.
bool factor_out_pattern(Copy& copy, int count, int64_t* offsets_bytes) {
  int taken = 1;
  int whole_axes = 0;
  int part = 1;  // of the axis after those
  while (taken < count) {
    if (whole_axes == copy.rank || !copy.axes[whole_axes].is_plain()) return false;
    const CopyAxis& axis = copy.axes[whole_axes];
    part = static_cast<int>(std::gcd(axis.size, count / taken));
    if (part != axis.size && taken * part != count) return false;
    for (int i = taken; i < taken * part; ++i) {
      offsets_bytes[i] = offsets_bytes[i - taken] + axis.stride_bytes;
    }
    taken *= part;
    if (part == axis.size) ++whole_axes, part = 1;
  }
  std::shift_left(copy.axes, copy.axes + copy.rank, whole_axes);
  copy.rank -= whole_axes;
  CopyAxis& inner = copy.axes[0];
  if (part != 1) inner = CopyAxis::plain(inner.size / part, inner.stride_bytes * part);
  return true;
}

}  // namespace

RemapPlan plan_remap(Copy copy) {
  const int word = copy.word_bytes;
  const int in_vector = kMaxWordBytes / word;
  RemapPlan plan{
      .target = copy.target,
      .source = copy.source,
      .storage = copy.storage,
      .filler = copy.filler,
      .edge = copy.edge,
      .word_bytes = word,
      .path = RemapPath::kWords,
      .head_words = static_cast<int>(reinterpret_cast<uintptr_t>(copy.target) / word % in_vector),
  };
  int64_t threads = ceil_div<int64_t>(copy.words(), words_per_thread(word));
  if (word <= kMaxPackedWordBytes && copy.rank != 0) {
    // A run's vector may reach into the next row, but no further.
    if (copy.axes[0].stride_bytes == word && copy.axes[0].size >= in_vector) {
      plan.path = RemapPath::kRuns;
      threads = ceil_div<int64_t>(plan.head_words + copy.words(), in_vector);
    } else if (plan.head_words == 0 && factor_out_pattern(copy, in_vector, plan.pattern_bytes)) {
      plan.path = RemapPath::kPatterns;
      threads = copy.words();
    }
  }
  plan.words = static_cast<uint32_t>(copy.words());
  plan.grid = {static_cast<unsigned>(ceil_div<int64_t>(threads, kRemapThreads)), kRemapThreads};
  plan.rank = copy.rank;
  for (int a = 0; a < copy.rank; ++a) {
    const CopyAxis& axis = copy.axes[a];
    const auto map = AxisMap<int32_t>::of(copy.edge, static_cast<int32_t>(axis.lead),
                                          static_cast<int32_t>(axis.source_size));
    plan.axes[a] = {FastDivisor(axis.size), axis.stride_bytes, map, axis.is_plain()};
  }
  return plan;
}

}  // namespace surefoot::kernels::copies
