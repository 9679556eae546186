// From item numbers to checked offsets. Every indexing kernel reads its indices through here.
#pragma once

#include "kernels/faults/report.cuh"
#include "kernels/indexing/space.h"

namespace surefoot::kernels::indexing {

// `kCount` items of one thread. They go through each step together, so that their index loads are
// in flight at once and they share the loops' overhead.
template <class Offset, int kCount>
struct Located {
  Offset inner[kCount];  // the innermost coordinate
  Offset outer[kCount];  // the outermost
  Offset index[kCount];  // the last list's value
  Offset direct[kCount];
  uint64_t table[kCount];
  bool usable[kCount];  // if not, `table` and `index` mean nothing
};

enum class Ignored : uint8_t { kNever, kPossible };

namespace detail {

// Calls visit(axis, i, coordinate) for each axis and item.
template <class Offset, int kCount, class Visit>
__device__ __forceinline__ void for_each_coordinate(const Walk& walk, const Offset (&items)[kCount],
                                                    Visit visit) {
  Offset rest[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) rest[i] = items[i];
  int axis = 0;
#pragma unroll 1
  for (; axis < walk.rank - 1; ++axis) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const DivMod<Offset> split = walk.sizes[axis].divmod(rest[i]);
      visit(axis, i, split.remainder);
      rest[i] = split.quotient;
    }
  }
#pragma unroll
  for (int i = 0; i < kCount; ++i) visit(axis, i, rest[i]);
}

template <Ignored kIgnored, class Offset, int kCount>
__device__ __forceinline__ void apply_list(const Walk& walk, int k, const Offset (&entries)[kCount],
                                           Located<Offset, kCount>& at, bool& bad) {
  const IndexList& list = walk.lists[k];
  int64_t raw[kCount];
  list.load(entries, raw);
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const bool ignored = kIgnored == Ignored::kPossible && list.is_ignored(raw[i]);
    const bool in_range = list.in_range(raw[i]);
    bad |= !in_range && !ignored;
    at.usable[i] &= (in_range || list.bad_is_zero) && !ignored;
    const Offset wrapped =
        static_cast<Offset>(raw[i]) + (raw[i] < 0 ? static_cast<Offset>(list.wrap) : 0);
    const Offset index = in_range ? wrapped : 0;
    at.table[i] += uint64_t{index} * static_cast<Offset>(walk.steps[k]);
    at.index[i] = index;
  }
}

}  // namespace detail

// `Offset` is uint32_t only if the walk is narrow. Sets `bad` if an index breaks its rule.
template <Ignored kIgnored = Ignored::kNever, class Offset, int kCount>
__device__ __forceinline__ Located<Offset, kCount> locate(const Walk& walk,
                                                          const Offset (&items)[kCount],
                                                          bool& bad) {
  Located<Offset, kCount> at{};
  Offset table[kCount] = {};
  Offset entries[kCount] = {};
  detail::for_each_coordinate(walk, items, [&](int axis, int i, Offset coordinate) {
    if (axis == 0) at.inner[i] = coordinate;
    at.outer[i] = coordinate;
    at.direct[i] += coordinate * static_cast<Offset>(walk.direct[axis]);
    table[i] += coordinate * static_cast<Offset>(walk.table[axis]);
    entries[i] += coordinate * static_cast<Offset>(walk.index[0][axis]);
  });
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    at.table[i] = table[i];
    at.usable[i] = true;
  }
  if (walk.lists.count == 0) return at;
  detail::apply_list<kIgnored>(walk, 0, entries, at, bad);

  // Further lists split the items again, which spares the usual case their registers.
#pragma unroll 1
  for (int k = 1; k < walk.lists.count; ++k) {
    Offset more[kCount] = {};
    detail::for_each_coordinate(walk, items, [&](int axis, int i, Offset coordinate) {
      more[i] += coordinate * static_cast<Offset>(walk.index[k][axis]);
    });
    detail::apply_list<kIgnored>(walk, k, more, at, bad);
  }
  return at;
}

template <Ignored kIgnored = Ignored::kNever, class Offset>
__device__ __forceinline__ Located<Offset, 1> locate_one(const Walk& walk, Offset item, bool& bad) {
  const Offset items[1] = {item};
  return locate<kIgnored>(walk, items, bad);
}

// For each item, Σ coordinate × stride.
template <class Offset, int kCount>
__device__ __forceinline__ void offsets_of(const Walk& walk, const int64_t* strides,
                                           const Offset (&items)[kCount],
                                           Offset (&offsets)[kCount]) {
#pragma unroll
  for (Offset& offset : offsets) offset = 0;
  detail::for_each_coordinate(walk, items, [&](int axis, int i, Offset coordinate) {
    offsets[i] += coordinate * static_cast<Offset>(strides[axis]);
  });
}

// Runs `body(bad, is_open)`, then reports. The whole block must call it. The body writes nothing
// unless `is_open()`, which is the same for the whole block. The later it asks, the more of its own
// loads are in flight with the failure flag's.
template <class Body>
__device__ __forceinline__ void gated(const KernelCheck& check, const IndexLists& lists,
                                      Body body) {
  constexpr int kLoadsInFlight = 8;
  bool bad = false;
  if (check.gate == Gate::kSelfCheck) {
#pragma unroll 1
    for (int k = 0; k < lists.count; ++k) {
      bad |= finds_bad<kLoadsInFlight, unsigned>(lists[k], threadIdx.x, blockDim.x);
    }
    bad = __syncthreads_or(bad) != 0;
  }
  uint32_t failed = 0;
  if (check.gate == Gate::kFailureFlag && check.slot.flags != nullptr)
    failed = check.slot.flags->failed;
  if (!bad) body(bad, [&] { return failed == 0; });
  // Behind the failure flag, an earlier kernel has reported, or the backend marked entries to be
  // skipped.
  if (check.gate != Gate::kFailureFlag) report_if(bad, lists.lists, lists.count, check.slot);
}

}  // namespace surefoot::kernels::indexing
