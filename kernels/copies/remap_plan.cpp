#include "kernels/copies/remap_plan.h"

#include <cstdlib>

namespace surefoot::kernels::copies {

RemapPlan plan_remap(const Copy& copy, const Tuning& tuning) {
  const int64_t words = copy.words();
  const CopyAxis inner = copy.rank == 0 ? CopyAxis::plain(1, 0) : copy.axes[0];
  // A vector may reach into the next row, but no further.
  const bool packs =
      copy.word_bytes < kMaxWordBytes && inner.size * copy.word_bytes >= kMaxWordBytes &&
      std::abs(inner.stride_bytes) <= tuning.copy_max_packed_stride * copy.word_bytes;
  const auto head = static_cast<int64_t>(reinterpret_cast<uintptr_t>(copy.target) % kMaxWordBytes);
  const int64_t threads = packs ? ceil_div<int64_t>(head + words * copy.word_bytes, kMaxWordBytes)
                                : ceil_div<int64_t>(words, words_per_thread(copy.word_bytes));
  RemapPlan plan{
      .target = copy.target,
      .source = copy.source,
      .storage = copy.storage,
      .filler = copy.filler,
      .word_bytes = copy.word_bytes,
      .packs = packs,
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
