#include "kernels/copies/remap_plan.h"

namespace surefoot::kernels::copies {

RemapPlan plan_remap(const Copy& copy) {
  const int64_t words = copy.words();
  const int word = copy.word_bytes;
  const int in_vector = kMaxWordBytes / word;
  // A vector may reach into the next row, but no further.
  const bool packs = word <= kMaxPackedWordBytes && copy.rank != 0 &&
                     copy.axes[0].stride_bytes == word && copy.axes[0].size >= in_vector;
  const int head = static_cast<int>(reinterpret_cast<uintptr_t>(copy.target) / word % in_vector);
  const int64_t threads = packs ? ceil_div<int64_t>(head + words, in_vector)
                                : ceil_div<int64_t>(words, words_per_thread(word));
  RemapPlan plan{
      .target = copy.target,
      .source = copy.source,
      .storage = copy.storage,
      .filler = copy.filler,
      .edge = copy.edge,
      .word_bytes = word,
      .packs = packs,
      .head_words = head,
      .words = static_cast<uint32_t>(words),
      .grid = {static_cast<unsigned>(ceil_div<int64_t>(threads, kRemapThreads)), kRemapThreads},
      .rank = copy.rank,
  };
  for (int a = 0; a < copy.rank; ++a) {
    const CopyAxis& axis = copy.axes[a];
    const auto map = AxisMap<int32_t>::of(copy.edge, static_cast<int32_t>(axis.lead),
                                          static_cast<int32_t>(axis.source_size));
    plan.axes[a] = {FastDivisor(axis.size), axis.stride_bytes, map, axis.is_plain()};
  }
  return plan;
}

}  // namespace surefoot::kernels::copies
