// Reads a list only to find its bad entries.
#pragma once

#include "kernels/faults/index_list.h"

namespace surefoot::kernels {

// Whether any of the positions `first`, `first + step`, and so on up to `end` is bad. A list that
// is one evenly spaced run with a plain range, which is nearly every list, is read kLoadsInFlight
// at a time.
template <int kLoadsInFlight, class Position>
__device__ __forceinline__ bool has_bad(const IndexList& list, Position first, Position end,
                                        Position step) {
  bool bad = false;
  if (list.rank > 1 || list.ascending || end <= step) {
#pragma unroll 1
    for (; first < end; first += step) {
      bad |= list.is_bad(first, list.load(list.offset_of(first)));
    }
    return bad;
  }
#pragma unroll 1
  for (; first < end; first += kLoadsInFlight * step) {
    int64_t offsets[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      offsets[i] = min(first + i * step, end - 1) * list.strides[0];
    }
    int64_t raw[kLoadsInFlight];
    list.load(offsets, raw);
#pragma unroll
    for (const int64_t value : raw) bad |= !list.in_range(value) & !list.is_ignored(value);
  }
  return bad;
}

// Whether `thread`, one of `threads` that share the whole list, finds a bad entry. It has
// kLoadsInFlight pairs of a packed list in flight, or else single entries.
template <int kLoadsInFlight, class Position>
__device__ __forceinline__ bool finds_bad(const IndexList& list, Position thread,
                                          Position threads) {
  const auto entries = static_cast<Position>(list.entries);
  if (entries <= threads || !list.is_packed()) {
    return has_bad<kLoadsInFlight>(list, thread, entries, threads);
  }
  const uint64_t wrap = list.wrap;
  const uint64_t range = wrap + list.bound;
  const auto* pairs = reinterpret_cast<const ulonglong2*>(list.data);
  const Position whole_pairs = entries / 2;
  const uint64_t last = reinterpret_cast<const uint64_t*>(list.data)[entries - 1];
  bool bad = false;
#pragma unroll 1
  for (Position first = thread; first < whole_pairs; first += kLoadsInFlight * threads) {
    ulonglong2 raw[kLoadsInFlight];
#pragma unroll
    for (int i = 0; i < kLoadsInFlight; ++i) {
      raw[i] = pairs[min(first + i * threads, whole_pairs - 1)];
    }
#pragma unroll
    for (const ulonglong2& pair : raw) bad |= max(pair.x + wrap, pair.y + wrap) >= range;
  }
  return bad | (last + wrap >= range);
}

// The tally of the positions that has_bad takes. It skips the stretches that has_bad finds good.
template <int kLoadsInFlight>
__device__ __forceinline__ FaultReport tally_bad(const IndexList& list, int64_t first,
                                                 int64_t step) {
  const int64_t stretch = 16 * kLoadsInFlight * step;
  FaultReport tally = empty_tally(list);
#pragma unroll 1
  for (; first < list.entries; first += stretch) {
    const int64_t end = min(first + stretch, list.entries);
    if (has_bad<kLoadsInFlight>(list, first, end, step))
      add_to_tally(list, first, end, step, tally);
  }
  return tally;
}

}  // namespace surefoot::kernels
