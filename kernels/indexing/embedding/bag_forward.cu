// A thread's number has three bit fields, lowest first: its column, its member and its bag.

#include <cuda/std/limits>

#include "kernels/common/dtype.cuh"
#include "kernels/common/word.cuh"
#include "kernels/faults/report.cuh"
#include "kernels/indexing/launch.h"

namespace surefoot::kernels::indexing {
namespace {

constexpr int kRowsInFlight = 4;

struct BagRange {
  int64_t begin;
  int64_t end;
};

__device__ __forceinline__ void store_index(const BagForward& plan, std::byte* list, int64_t at,
                                            int64_t value) {
  if (plan.index_type == IndexType::kInt64) {
    reinterpret_cast<int64_t*>(list)[at] = value;
  } else {
    reinterpret_cast<int32_t*>(list)[at] = static_cast<int32_t>(value);
  }
}

// The indices from one offset to the next. As in stock's kernel, the last bag runs to the end of
// the indices, even if include_last_offset names an earlier one. A bad offset acts as 0, and a bag
// that ends before it begins is empty. So whatever the offsets are, each index is in some bag.
__device__ __forceinline__ BagRange range_of(const BagForward& plan, int64_t bag, bool& bad) {
  const IndexList& offsets = plan.lists[1];
  const bool is_last = bag + 1 == offsets.entries;
  const int64_t places[2] = {bag * offsets.strides[0],
                             (is_last ? bag : bag + 1) * offsets.strides[0]};
  int64_t raw[2];
  offsets.load(places, raw);
  const int64_t begin = offsets.resolve(raw[0], bad);
  const int64_t end = is_last ? plan.lists[0].entries : offsets.resolve(raw[1], bad);
  bad |= end < begin || (bag == 0 && begin != 0);
  if (bag == plan.bags && bag > 0) return {0, 0};
  const int64_t first = bag == 0 ? 0 : begin;
  return {first, bag + 1 == plan.bags ? plan.lists[0].entries : max(first, end)};
}

// The `piece`th of 2^bits.
__device__ __forceinline__ BagRange piece_of(BagRange range, int64_t piece, int bits) {
  const int64_t size = range.end - range.begin;
  return {range.begin + (size * piece >> bits), range.begin + (size * (piece + 1) >> bits)};
}

// What a lane has reduced of some consecutive rows of a bag.
template <class T, int kVector, bool kTakesMax>
struct BagTotal {
  using Element = T;
  using Acc = Accumulator<T>;
  using Elements = Pack<T, kVector>;
  static constexpr bool kIsMax = kTakesMax;

  Acc values[kVector];
  int64_t count;  // padding aside
  // As in stock, the first of equal rows wins a maximum, and a NaN only in the bag's first row.
  int64_t winners[kTakesMax ? kVector : 1];  // among the numbers, or kNoIndex
  int64_t first_row;
  uint32_t first_nans;  // a bit for each element

  __device__ static BagTotal empty() {
    BagTotal total{};
#pragma unroll
    for (int64_t& winner : total.winners) winner = kNoIndex;
    return total;
  }

  __device__ void offer(int i, Acc value, int64_t row) {
    if (winners[i] == kNoIndex ? isnan(value) : !(value > values[i])) return;
    values[i] = value;
    winners[i] = row;
  }

  __device__ void add_row(const Elements& elements, int64_t row, Acc weight) {
    if (kTakesMax && count == 0) first_row = row;
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      const auto value = static_cast<Acc>(elements[i]);
      if constexpr (kTakesMax) {
        if (count == 0 && isnan(value)) first_nans |= 1U << i;
        offer(i, value, row);
      } else {
        values[i] += weight * value;
      }
    }
    ++count;
  }

  __device__ void add(const BagTotal& later) {
    if (kTakesMax && count == 0) {
      first_row = later.first_row;
      first_nans = later.first_nans;
    }
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      if constexpr (kTakesMax) {
        if (later.winners[i] != kNoIndex) offer(i, later.values[i], later.winners[i]);
      } else {
        values[i] += later.values[i];
      }
    }
    count += later.count;
  }

  __device__ void store(const BagForward& plan, int64_t bag, int64_t column) const {
    constexpr Acc kNan = ::cuda::std::numeric_limits<Acc>::quiet_NaN();
    const int64_t place = bag * plan.row.columns + column;
    Elements result;
#pragma unroll
    for (int i = 0; i < kVector; ++i) {
      const bool leads_with_nan = kTakesMax && (first_nans >> i & 1) != 0;
      const Acc value = plan.mode == BagMode::kMean && count > 0 ? values[i] / count : values[i];
      result[i] = static_cast<T>(leads_with_nan ? kNan : value);
      if constexpr (kTakesMax) {
        store_index(plan, plan.max_indices, place * kVector + i,
                    leads_with_nan ? first_row : winners[i]);
      }
    }
    result.store(plan.output + place * sizeof(result));
  }
};

template <class Total>
__device__ __forceinline__ void add_rows(const BagForward& plan, BagRange range, int64_t column,
                                         Total& total, bool& bad) {
  using T = typename Total::Element;
  using Word = typename Total::Elements::Word;
  const std::byte* table = plan.table.data + column * plan.row.table_column_bytes;
  const auto [weights, weight_bytes] = plan.weights;
#pragma unroll 1
  for (int64_t first = range.begin; first < range.end; first += kRowsInFlight) {
    int64_t rows[kRowsInFlight];
    T scales[kRowsInFlight] = {};
#pragma unroll
    for (int i = 0; i < kRowsInFlight; ++i) {
      const int64_t position = min(first + i, range.end - 1);
      rows[i] = position * plan.lists[0].strides[0];
      if (!Total::kIsMax && weights != nullptr) {
        scales[i] = *reinterpret_cast<const T*>(weights + position * weight_bytes);
      }
    }
    int64_t raw[kRowsInFlight];
    plan.lists[0].load(rows, raw);
    Word words[kRowsInFlight];
#pragma unroll
    for (int i = 0; i < kRowsInFlight; ++i) {
      rows[i] = first + i < range.end ? plan.lists[0].resolve(raw[i], bad) : kNoIndex;
      if (rows[i] != kNoIndex) {
        words[i] = *reinterpret_cast<const Word*>(table + rows[i] * plan.table.row_bytes);
      }
    }
#pragma unroll
    for (int i = 0; i < kRowsInFlight; ++i) {
      if (rows[i] == kNoIndex) continue;
      total.add_row(Total::Elements::load(&words[i]), rows[i],
                    weights != nullptr ? static_cast<typename Total::Acc>(scales[i]) : 1);
    }
  }
}

// Leaves in each bag's first member the total of all, in order. The whole block calls it.
template <class Total>
__device__ __forceinline__ void join_members(const BagForward& plan, int member, Total& total) {
  __shared__ Total others[kEmbeddingThreads];
#pragma unroll 1
  for (int distance = 1; distance < 1 << plan.member_bits; distance *= 2) {
    const int place = member & (2 * distance - 1);
    if (place == distance) others[threadIdx.x] = total;
    __syncthreads();
    if (place == 0) total.add(others[threadIdx.x + (distance << plan.row.lanes_log2)]);
  }
}

// With `kFromParts`, this is the second launch.
template <class Total, bool kFromParts>
__global__ __launch_bounds__(kEmbeddingThreads,
                             4) void bag_forward(const __grid_constant__ BagForward plan,
                                                 FaultSlot slot) {
  static_assert(sizeof(Total) <= kBagTotalBytes);
  const int64_t team =
      (int64_t{blockIdx.x} * kEmbeddingThreads + threadIdx.x) >> plan.row.lanes_log2;
  const int lane = static_cast<int>(threadIdx.x) & (plan.row.lanes() - 1);
  const int member = static_cast<int>(team) & ((1 << plan.member_bits) - 1);
  const int64_t bag = team >> plan.member_bits;
  // With include_last_offset there is one more offset than bags, and its threads only check it.
  const bool has_offset = bag < plan.lists[1].entries;
  bool bad = false;
  BagRange own{};  // of the indices, or in the second launch of the parts
  if constexpr (kFromParts) {
    own = piece_of({0, 1 << plan.part_bits}, member, plan.member_bits);
  } else if (has_offset) {
    own = piece_of(range_of(plan, bag, bad), (blockIdx.z << plan.member_bits) + member,
                   plan.part_bits + plan.member_bits);
  }

  const int64_t step = int64_t{gridDim.y} << plan.row.lanes_log2;
#pragma unroll 1
  for (int64_t tile = blockIdx.y << plan.row.lanes_log2; tile < plan.row.columns; tile += step) {
    const int64_t column = tile + lane;
    const bool has_column = has_offset && column < plan.row.columns;
    const auto total_of_part = [&](int64_t part) -> Total& {
      return reinterpret_cast<Total*>(
          plan.totals)[((bag << plan.part_bits) + part) * plan.row.columns + column];
    };
    Total total = Total::empty();
    if constexpr (kFromParts) {
#pragma unroll 1
      for (int64_t part = own.begin; has_column && part < own.end; ++part)
        total.add(total_of_part(part));
    } else if (has_column) {
      add_rows(plan, own, column, total, bad);
    }
    if (tile >= step) __syncthreads();  // the last tile's totals have been read
    join_members(plan, member, total);
    if (!has_column || member != 0) continue;
    if (!kFromParts && plan.part_bits != 0) {
      total_of_part(blockIdx.z) = total;
      continue;
    }
    if (bag < plan.bags) total.store(plan, bag, column);
    if (column == 0) store_index(plan, plan.bag_sizes, bag, total.count);
  }
  if constexpr (!kFromParts) {
#pragma unroll 1
    for (int64_t i = own.begin + lane; blockIdx.y == 0 && i < own.end; i += plan.row.lanes()) {
      store_index(plan, plan.bag_of, i, bag);
    }
    report_if(bad, plan.lists.lists, plan.lists.count, slot);
  }
}

template <class Total>
void launch_as(const BagForward& plan, FaultSlot slot, cudaStream_t stream) {
  const dim3 blocks(plan.blocks, plan.column_blocks, 1U << plan.part_bits);
  bag_forward<Total, false><<<blocks, kEmbeddingThreads, 0, stream>>>(plan, slot);
  if (plan.part_bits == 0) return;
  bag_forward<Total, true><<<dim3(blocks.x, blocks.y), kEmbeddingThreads, 0, stream>>>(plan, slot);
}

template <class T, bool kTakesMax>
void launch_as(const BagForward& plan, FaultSlot slot, cudaStream_t stream) {
  plan.row.vector == 1
      ? launch_as<BagTotal<T, 1, kTakesMax>>(plan, slot, stream)
      : launch_as<BagTotal<T, kMaxWordBytes / sizeof(T), kTakesMax>>(plan, slot, stream);
}

}  // namespace

cudaError_t launch(const BagForward& plan, FaultSlot slot, cudaStream_t stream) {
  with_floating(plan.dtype, [&]<class T>(T) {
    plan.mode == BagMode::kMax ? launch_as<T, true>(plan, slot, stream)
                               : launch_as<T, false>(plan, slot, stream);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::indexing
