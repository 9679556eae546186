// A thread's lanes: how it loads, sums and stores its 16 bytes' worth of channels or planes.
#pragma once

#include "kernels/common/dtype.cuh"
#include "kernels/common/realign.cuh"
#include "kernels/common/word.cuh"

namespace surefoot::kernels::inline pooling {

// The lanes in their accumulator type.
template <class T, int kLanes>
struct alignas(kLanes == 1 ? sizeof(Accumulator<T>) : kMaxWordBytes) Sums {
  using Value = Accumulator<T>;

  Value lane[kLanes];

  __device__ __forceinline__ void add(const Pack<T, kLanes>& pack, Value weight = 1) {
#pragma unroll
    for (int i = 0; i < kLanes; ++i) lane[i] += static_cast<Value>(pack[i]) * weight;
  }

  __device__ __forceinline__ void add(const Sums& other) {
#pragma unroll
    for (int i = 0; i < kLanes; ++i) lane[i] += other.lane[i];
  }

  // Half types take an approximate one, as their final rounding hides its error.
  __device__ __forceinline__ static Value reciprocal(Value divisor) {
    if constexpr (kIsHalfType<T>) {
      return __fdividef(1, divisor);
    } else {
      return 1 / divisor;
    }
  }

  // The mean of equal values is that value exactly.
  __device__ __forceinline__ void divide(Value divisor) {
    if constexpr (kIsHalfType<T>) {
      const float share = reciprocal(divisor);
#pragma unroll
      for (Value& value : lane) value *= share;
    } else {
#pragma unroll
      for (Value& value : lane) value /= divisor;
    }
  }

  __device__ __forceinline__ Pack<T, kLanes> rounded() const {
    Pack<T, kLanes> pack;
#pragma unroll
    for (int i = 0; i < kLanes; ++i) pack[i] = static_cast<T>(lane[i]);
    return pack;
  }
};

// 16 bytes at any element's address in `storage`.
template <class T, int kLanes>
__device__ __forceinline__ Pack<T, kLanes> load_shifted(const std::byte* address,
                                                        const Readable& storage) {
  const uint4 chunk = load_chunk(address, kWholeChunk, storage);
  return Pack<T, kLanes>::load(&chunk);
}

// Lane offsets with a constant stride.
struct EvenOffsets {
  int64_t stride_bytes;

  __device__ __forceinline__ int64_t operator[](int lane) const { return lane * stride_bytes; }
};

template <class T, int kLanes, class Offsets>
__device__ __forceinline__ Pack<T, kLanes> load_strided(const std::byte* address,
                                                        const Offsets& lane_bytes) {
  Pack<T, kLanes> pack;
#pragma unroll
  for (int i = 0; i < kLanes; ++i)
    pack[i] = *reinterpret_cast<const T*>(i == 0 ? address : address + lane_bytes[i]);
  return pack;
}

namespace detail {

template <int kWordBytes, class T, int kLanes>
__device__ __forceinline__ void store_words(std::byte* address, const Pack<T, kLanes>& pack) {
  using Word = WordOf<kWordBytes>;
  Word words[sizeof(pack) / kWordBytes];
  memcpy(words, &pack, sizeof(pack));
#pragma unroll
  for (const Word& word : words) {
    *reinterpret_cast<Word*>(address) = word;
    address += kWordBytes;
  }
}

}  // namespace detail

// Stores adjacent lanes in words of `word_bytes`. If that is one element, they may be strided.
template <class T, int kLanes, class Offsets>
__device__ __forceinline__ void store_lanes(std::byte* address, const Sums<T, kLanes>& sums,
                                            int word_bytes, const Offsets& lane_bytes) {
  const Pack<T, kLanes> pack = sums.rounded();
  if constexpr (kLanes > 1) {
    if (word_bytes > sizeof(T)) {
      if (word_bytes == 16) return pack.store(address);
      return word_bytes == 8 ? detail::store_words<8>(address, pack)
                             : detail::store_words<4>(address, pack);
    }
  }
#pragma unroll
  for (int i = 0; i < kLanes; ++i)
    *reinterpret_cast<T*>(i == 0 ? address : address + lane_bytes[i]) = pack[i];
}

}  // namespace surefoot::kernels::inline pooling
