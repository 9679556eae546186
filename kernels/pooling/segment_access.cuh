// How the segment kernels read ids, rows and statistics.
#pragma once

#include "kernels/pooling/lanes.cuh"
#include "kernels/pooling/segment_plan.h"

namespace surefoot::kernels::inline pooling {

// Entries `first`, `first + step` and so on of a one-dimensional list, each resolved to an index or
// to kNoIndex. Positions past the end repeat the last entry, which also serves a broadcast list.
__device__ __forceinline__ void load_ids(const IndexList& list, int first, int step,
                                         int (&ids)[kRowBatch], bool& bad) {
  int64_t offsets[kRowBatch];
  int64_t raw[kRowBatch];
#pragma unroll
  for (int i = 0; i < kRowBatch; ++i) {
    offsets[i] = min(first + i * step, static_cast<int>(list.entries) - 1) * list.strides[0];
  }
  list.load(offsets, raw);
#pragma unroll
  for (int i = 0; i < kRowBatch; ++i) ids[i] = static_cast<int>(list.resolve(raw[i], bad));
}

// One thread's group of channels, in every matrix.
template <class T, int kLaneCount>
class ChannelGroup {
 public:
  static constexpr int kLanes = kLaneCount;
  using Element = T;
  using Value = Accumulator<T>;
  using Row = Pack<T, kLanes>;
  using Sum = Sums<T, kLanes>;

  __device__ __forceinline__ ChannelGroup(const Channels& channels, int group)
      : channels_(channels), first_(min(group * kLanes, channels.count - kLanes)) {}

  template <int kCount>
  __device__ __forceinline__ void load(const RowSource& source, const int (&rows)[kCount],
                                       Row (&packs)[kCount]) const {
    const Matrix& matrix = source.matrix;
    const std::byte* column = matrix.data + first_ * matrix.column_stride_bytes;
    const auto each = [&](auto load_at) {
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        packs[i] = load_at(column + rows[i] * matrix.row_stride_bytes);
    };
    if constexpr (kLanes > 1 && sizeof(T) <= kMaxShiftedElementBytes) {
      if (source.load == RowLoad::kShiftedVector) {
        return each(
            [&](const std::byte* at) { return load_shifted<T, kLanes>(at, matrix.storage); });
      }
    }
    if constexpr (kLanes > 1) {
      if (source.load != RowLoad::kVector) {
        return each([&](const std::byte* at) {
          return load_strided<T, kLanes>(at, EvenOffsets{matrix.column_stride_bytes});
        });
      }
    }
    each([](const std::byte* at) { return Row::load(at); });
  }

  __device__ __forceinline__ void store(std::byte* result, int row, const Sum& values) const {
    store_lanes(result + offset(row) * sizeof(T), values, channels_.store_bytes,
                EvenOffsets{sizeof(T)});
  }

  __device__ __forceinline__ Sum load_statistic(const std::byte* statistic, int64_t row) const {
    const Value* values = reinterpret_cast<const Value*>(statistic) + offset(row);
    if (is_aligned()) return *reinterpret_cast<const Sum*>(values);
    Sum sum;
#pragma unroll
    for (int i = 0; i < kLanes; ++i) sum.lane[i] = values[i];
    return sum;
  }

  __device__ __forceinline__ void store_statistic(std::byte* statistic, int64_t row,
                                                  const Sum& sum) const {
    Value* values = reinterpret_cast<Value*>(statistic) + offset(row);
    if (is_aligned()) {
      *reinterpret_cast<Sum*>(values) = sum;
      return;
    }
#pragma unroll
    for (int i = 0; i < kLanes; ++i) values[i] = sum.lane[i];
  }

  __device__ __forceinline__ Sum load_affine(const SegmentOperands::Affine& affine,
                                             Value absent) const {
    Sum sum;
#pragma unroll
    for (Value& value : sum.lane) value = absent;
    if (affine.data == nullptr) return sum;
#pragma unroll
    for (int i = 0; i < kLanes; ++i) {
      const int64_t at = (first_ + i) * affine.stride;
      sum.lane[i] = affine.is_accumulator
                        ? reinterpret_cast<const Value*>(affine.data)[at]
                        : static_cast<Value>(reinterpret_cast<const T*>(affine.data)[at]);
    }
    return sum;
  }

 private:
  __device__ __forceinline__ int64_t offset(int64_t row) const {
    return row * channels_.count + first_;
  }

  __device__ __forceinline__ bool is_aligned() const {
    return kLanes == 1 || channels_.store_bytes * sizeof(Value) >= kMaxWordBytes * sizeof(T);
  }

  const Channels& channels_;
  int first_;
};

// Calls `body` with a std::type_identity of the ChannelGroup.
template <class Body>
void with_channel_group(const Channels& channels, Body&& body) {
  with_floating(channels.dtype, [&]<class T>(T) {
    if (channels.lanes == 1) return body(std::type_identity<ChannelGroup<T, 1>>{});
    body(std::type_identity<ChannelGroup<T, kMaxWordBytes / sizeof(T)>>{});
  });
}

__device__ __forceinline__ int segment_size(const int32_t* starts, int segment) {
  return starts[segment + 1] - starts[segment];
}

}  // namespace surefoot::kernels::inline pooling
