// Plans for the segment ops, which reduce the rows of a [points, channels] matrix by segment.
//
// A stable sort groups the rows, so every sum has a fixed order and no kernel uses atomics. A team
// then reduces each segment. Long segments are spread over the device by a launch before it, which
// reduces every chunk of the sorted order that lies within one segment.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "kernels/common/alignment.h"
#include "kernels/common/dtype.h"
#include "kernels/common/fast_divisor.h"
#include "kernels/common/grid.h"
#include "kernels/common/matrix.h"
#include "kernels/common/team.h"
#include "kernels/indexing/keys_plan.h"

namespace surefoot::kernels::segments {

// Rows whose loads a thread issues together.
inline constexpr int kRowBatch = 4;

// Entries [starts[s], starts[s + 1]) of the sorted order are segment s. Without the arrays, there
// is one segment of rows 0 to `entries` - 1.
struct Segments {
  int count = 1;
  int entries = 0;
  int32_t* starts = nullptr;
  SortBuffers pairs;
};

enum class RowLoad {
  kVector,
  kSkewed,  // adjacent elements of a half type, at any address
  kStrided,
};

struct RowSource {
  Matrix matrix;
  RowLoad load = RowLoad::kStrided;
};

// How threads share the channels. A thread takes a group of 16 bytes, and a block a tile of groups.
// A last group that would stick out is pulled back; threads that overlap store the same bits.
struct Channels {
  Dtype dtype{};
  int count = 0;
  int vector_size = 1;  // one if there are too few channels for a group
  int store_bytes = 0;  // divides the address of every group in a contiguous matrix
  FastDivisor tiles;    // the lowest digit of a block's number
};

// What the reductions and the maps read and write. Results are contiguous, and statistics are
// contiguous in the accumulator type. `winners` has integers of that size.
struct SegmentOperands {
  RowSource x;
  RowSource grad;
  std::byte* result = nullptr;
  std::byte* mean = nullptr;       // [segments, channels]
  std::byte* rstd = nullptr;       // [segments, channels]: 1 / sqrt(variance + eps)
  std::byte* grad_sums = nullptr;  // [segments, 2, channels]: of grad * normalized x, and of grad
  std::byte* winners = nullptr;    // [segments, channels]: the first row with the maximum, or -1
  const int32_t* forward_starts = nullptr;  // in a gradient, the forward pass's Segments::starts
  double eps = 0;

  struct Affine : Weights {
    bool is_accumulator = false;  // its type is the accumulator's and not x's
  } weight, bias;
};

enum class SegmentReduction {
  kMean,      // of x, into `result`
  kSum,       // the same, not divided. With `forward_starts`, row r is divided by segment r's size.
  kMax,       // of x, into `result` and `winners`
  kMoments,   // of x, into `mean` and `rstd`
  kGradSums,  // into `grad_sums`
};

// The size of a thread's state, given that of its elements in the accumulator type. The moments'
// count takes a word of its own.
constexpr int state_bytes(SegmentReduction reduction, int sums_bytes) {
  const int count_bytes = std::min(sums_bytes, kMaxWordBytes);
  if (reduction == SegmentReduction::kMoments) return 2 * sums_bytes + count_bytes;
  return reduction == SegmentReduction::kGradSums || reduction == SegmentReduction::kMax
             ? 2 * sums_bytes
             : sums_bytes;
}

struct SegmentReducePlan {
  SegmentReduction reduction{};
  Segments segments;
  SegmentOperands operands;
  Channels channels;

  struct Stage {
    TeamShape team;
    int items = 0;
    Grid grid;
  } over_chunks, over_segments;
  int chunk_bits = 0;             // a chunk has 2^chunk_bits entries
  std::byte* partials = nullptr;  // scratch for each chunk's state
  int64_t partials_bytes = 0;
};

// Elementwise work on each row, with the values of the row's segment.
enum class RowMap {
  kSumGradient,  // row id of grad. With `forward_starts`, it is divided by the segment's size.
  kMaxGradient,  // the same in the channels that the row has won, and 0 in the others
  kNormalize,
  kNormalizeGradient,
};

// The rows that a thread maps. Each map keeps 64 bytes in flight.
constexpr int map_batch(RowMap map) {
  return map == RowMap::kNormalizeGradient ? kRowBatch / 2 : kRowBatch;
}

struct SegmentMapPlan {
  RowMap map{};
  IndexList ids;
  int rows = 0;
  SegmentOperands operands;
  Channels channels;
  FastDivisor tile_groups;  // the low digit of a thread's number
  int members = 0;          // of the high digit, each of which takes a batch of rows
  Grid grid;
};

// Entry e gives `lists[0]` as its key, and as its row `lists[1]`, or e itself if there is one list.
indexing::KeysPlan plan_segment_keys(const IndexLists& lists, const Segments& segments,
                                     const Tuning& tuning);

// There is at least one channel and one segment, and for a map one row.
SegmentReducePlan plan_segment_reduce(SegmentReduction reduction, const Segments& segments,
                                      const SegmentOperands& operands, Dtype dtype, int channels);
SegmentMapPlan plan_segment_map(RowMap map, const IndexList& ids, int rows,
                                const SegmentOperands& operands, Dtype dtype, int channels);

}  // namespace surefoot::kernels::segments
