// How the segment kernels read ids, rows and statistics.
#pragma once

#include "kernels/common/vector.cuh"
#include "kernels/segments/segment_plan.h"

namespace surefoot::kernels::segments {

// Entries `first`, `first + step` and so on of a one-dimensional list, each resolved to an index.
// Positions past the end repeat the last entry, which also serves a broadcast list.
template <int kCount>
__device__ __forceinline__ void load_ids(const IndexList& list, int first, int step,
                                         int (&ids)[kCount], bool& bad) {
  int64_t offsets[kCount];
  int64_t raw[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    offsets[i] = min(first + i * step, static_cast<int>(list.entries) - 1) * list.strides[0];
  }
  list.load(offsets, raw);
#pragma unroll
  for (int i = 0; i < kCount; ++i) ids[i] = static_cast<int>(list.resolve(raw[i], bad));
}

// Eight elements of two bytes at any even address, in five accesses that touch no other byte: three
// aligned words, the last element, and the element that is left, which is the first or the seventh.
template <class Byte>
class SkewedVector {
 public:
  __device__ __forceinline__ explicit SkewedVector(Byte* address)
      : address_(address), skew_(reinterpret_cast<uintptr_t>(address) & 2) {}

  __device__ __forceinline__ uint4 load() const {
    const uint32_t words[3] = {word(0), word(1), word(2)};
    const uint32_t ends = __byte_perm(left(), last(), skew_ != 0 ? 0x1054 : 0x5410);
    return {__funnelshift_l(ends, words[0], bits()), __funnelshift_l(words[0], words[1], bits()),
            __funnelshift_l(words[1], words[2], bits()), __funnelshift_l(words[2], ends, bits())};
  }

  __device__ __forceinline__ void store(uint4 vector) const {
    word(0) = __funnelshift_r(vector.x, vector.y, bits());
    word(1) = __funnelshift_r(vector.y, vector.z, bits());
    word(2) = __funnelshift_r(vector.z, vector.w, bits());
    left() = static_cast<uint16_t>(skew_ != 0 ? vector.x : vector.w);
    last() = static_cast<uint16_t>(vector.w >> 16);
  }

 private:
  template <class T>
  using Like = std::conditional_t<std::is_const_v<Byte>, const T, T>;

  __device__ __forceinline__ unsigned bits() const { return 8 * skew_; }

  __device__ __forceinline__ auto& word(int i) const {
    return reinterpret_cast<Like<uint32_t>*>(address_ + skew_)[i];
  }

  __device__ __forceinline__ auto& left() const {
    return *reinterpret_cast<Like<uint16_t>*>(address_ + (skew_ != 0 ? 0 : 12));
  }

  __device__ __forceinline__ auto& last() const {
    return *reinterpret_cast<Like<uint16_t>*>(address_ + 14);
  }

  Byte* address_;
  unsigned skew_;
};

// One thread's group of channels, in every matrix.
template <class T, int kSize>
class ChannelGroup {
 public:
  static constexpr int kVectorSize = kSize;
  using Element = T;
  using Value = Accumulator<T>;
  using Row = Pack<T, kVectorSize>;
  using Sum = Sums<T, kVectorSize>;

  // A row's number for each channel. It is loaded and stored as a statistic.
  struct alignas(Sum) Winners {
    std::conditional_t<sizeof(Value) == 8, int64_t, int32_t> elements[kVectorSize];
  };

  __device__ __forceinline__ ChannelGroup(const Channels& channels, int group)
      : channels_(channels), first_(min(group * kVectorSize, channels.count - kVectorSize)) {}

  // Rows wait for their turn as whole words, or each element of a half type would take a register.
  template <int kCount>
  struct Rows {
    typename Row::Word words[kCount];

    __device__ __forceinline__ Row operator[](int i) const { return Row::load(&words[i]); }
  };

  template <int kCount>
  __device__ __forceinline__ Rows<kCount> load(const RowSource& source,
                                               const int (&rows)[kCount]) const {
    using Word = typename Row::Word;
    const Matrix& matrix = source.matrix;
    const std::byte* column = matrix.data + first_ * matrix.column_bytes;
    const auto each = [&](auto load_at) {
      Rows<kCount> loaded;
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        loaded.words[i] = load_at(column + rows[i] * matrix.row_bytes);
      }
      return loaded;
    };
    if constexpr (kMaySkew) {
      if (source.load == RowLoad::kSkewed) {
        return each([](const std::byte* at) { return SkewedVector(at).load(); });
      }
    }
    if constexpr (kVectorSize > 1) {
      if (source.load != RowLoad::kVector) {
        return each([&](const std::byte* at) {
          Word word;
          load_strided<T, kVectorSize>(at, EvenOffsets{matrix.column_bytes}).store(&word);
          return word;
        });
      }
    }
    return each([](const std::byte* at) { return *reinterpret_cast<const Word*>(at); });
  }

  __device__ __forceinline__ void store(std::byte* result, int row, const Sum& values) const {
    std::byte* address = result + offset(row) * sizeof(T);
    if constexpr (kMaySkew) {
      uint4 vector;
      values.rounded().store(&vector);
      if (channels_.store_bytes != kMaxWordBytes) return SkewedVector(address).store(vector);
      *reinterpret_cast<uint4*>(address) = vector;
    } else {
      store_sums(address, values, channels_.store_bytes, EvenOffsets{sizeof(T)});
    }
  }

  template <class Vector = Sum>
  __device__ __forceinline__ Vector load_statistic(const std::byte* statistic, int64_t row) const {
    const auto* values = reinterpret_cast<const ElementOf<Vector>*>(statistic) + offset(row);
    if (is_aligned()) return *reinterpret_cast<const Vector*>(values);
    Vector sum;
#pragma unroll
    for (int i = 0; i < kVectorSize; ++i) sum.elements[i] = values[i];
    return sum;
  }

  template <class Vector>
  __device__ __forceinline__ void store_statistic(std::byte* statistic, int64_t row,
                                                  const Vector& sum) const {
    auto* values = reinterpret_cast<ElementOf<Vector>*>(statistic) + offset(row);
    if (is_aligned()) {
      *reinterpret_cast<Vector*>(values) = sum;
      return;
    }
#pragma unroll
    for (int i = 0; i < kVectorSize; ++i) values[i] = sum.elements[i];
  }

  __device__ __forceinline__ Sum load_affine(const SegmentOperands::Affine& affine,
                                             Value absent) const {
    Sum sum;
#pragma unroll
    for (Value& value : sum.elements) value = absent;
    if (affine.data == nullptr) return sum;
#pragma unroll
    for (int i = 0; i < kVectorSize; ++i) {
      const std::byte* at = affine.data + (first_ + i) * affine.stride_bytes;
      sum.elements[i] = affine.is_accumulator ? *reinterpret_cast<const Value*>(at)
                                              : static_cast<Value>(*reinterpret_cast<const T*>(at));
    }
    return sum;
  }

 private:
  template <class Vector>
  using ElementOf = std::remove_extent_t<decltype(Vector::elements)>;

  static constexpr bool kMaySkew = kIsHalfType<T> && kVectorSize > 1;

  __device__ __forceinline__ int64_t offset(int64_t row) const {
    return row * channels_.count + first_;
  }

  __device__ __forceinline__ bool is_aligned() const {
    return kVectorSize == 1 || channels_.store_bytes * sizeof(Value) >= kMaxWordBytes * sizeof(T);
  }

  const Channels& channels_;
  int first_;
};

// The blocks of kTeamThreads that must fit a multiprocessor: half of its warps. The kernels of the
// norm and the maximum get three eighths unless their elements are floats. They hold up to five
// values for each element, which for a half type is 40 registers beside the 16 of the rows in
// flight, and a double's division is a call that needs registers of its own. Halving the batch
// instead would leave less in flight.
template <class Group, bool kHoldsStatistics>
constexpr int segment_blocks() {
  const bool is_wide = Group::kVectorSize > 1 && !std::is_same_v<typename Group::Element, float>;
  const int blocks = half_occupancy(kTeamThreads) - (kHoldsStatistics && is_wide ? 1 : 0);
  return resident_blocks(blocks, blocks - 1);
}

// Calls `body` with a std::type_identity of the ChannelGroup.
template <class Body>
void with_channel_group(const Channels& channels, Body&& body) {
  with_floating(channels.dtype, [&]<class T>(T) {
    if (channels.vector_size == 1) return body(std::type_identity<ChannelGroup<T, 1>>{});
    body(std::type_identity<ChannelGroup<T, kMaxWordBytes / sizeof(T)>>{});
  });
}

__device__ __forceinline__ int segment_size(const int32_t* starts, int segment) {
  return starts[segment + 1] - starts[segment];
}

}  // namespace surefoot::kernels::segments
