// A thread's vector, 16 bytes' worth of channels or planes: how it is loaded, summed and stored.
#pragma once

#include "kernels/common/dtype.cuh"
#include "kernels/common/realign.cuh"
#include "kernels/common/word.cuh"

namespace surefoot::kernels {

// A vector in its accumulator type.
template <class T, int kVectorSize>
struct alignas(kVectorSize == 1 ? sizeof(Accumulator<T>) : kMaxWordBytes) Sums {
  using Value = Accumulator<T>;

  Value elements[kVectorSize];

  __device__ __forceinline__ static Sums of(const Pack<T, kVectorSize>& pack) {
    Sums sums;
#pragma unroll
    for (int i = 0; i < kVectorSize; ++i) sums.elements[i] = static_cast<Value>(pack[i]);
    return sums;
  }

  __device__ __forceinline__ void add(const Pack<T, kVectorSize>& pack, Value weight = 1) {
#pragma unroll
    for (int i = 0; i < kVectorSize; ++i) elements[i] += static_cast<Value>(pack[i]) * weight;
  }

  __device__ __forceinline__ void add(const Sums& other, Value weight = 1) {
#pragma unroll
    for (int i = 0; i < kVectorSize; ++i) elements[i] += other.elements[i] * weight;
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
      for (Value& value : elements) value *= share;
    } else {
#pragma unroll
      for (Value& value : elements) value /= divisor;
    }
  }

  __device__ __forceinline__ Pack<T, kVectorSize> rounded() const {
    Pack<T, kVectorSize> pack;
#pragma unroll
    for (int i = 0; i < kVectorSize; ++i) pack[i] = static_cast<T>(elements[i]);
    return pack;
  }
};

// 16 bytes at any element's address in `storage`.
template <class T, int kVectorSize>
__device__ __forceinline__ Pack<T, kVectorSize> load_shifted(const std::byte* address,
                                                             const Readable& storage) {
  const uint4 vector = load_vector(address, kWholeVector, storage);
  return Pack<T, kVectorSize>::load(&vector);
}

// Element offsets with a constant stride.
struct EvenOffsets {
  int64_t stride_bytes;

  __device__ __forceinline__ int64_t operator[](int element) const {
    return element * stride_bytes;
  }
};

template <class T, int kVectorSize, class Offsets>
__device__ __forceinline__ Pack<T, kVectorSize> load_strided(const std::byte* address,
                                                             const Offsets& element_offsets) {
  Pack<T, kVectorSize> pack;
#pragma unroll
  for (int i = 0; i < kVectorSize; ++i)
    pack[i] = *reinterpret_cast<const T*>(i == 0 ? address : address + element_offsets[i]);
  return pack;
}

namespace detail {

template <int kWordBytes, class T, int kVectorSize>
__device__ __forceinline__ void store_words(std::byte* address, const Pack<T, kVectorSize>& pack) {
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

// Stores adjacent elements in words of `word_bytes`. If that is one element, they may be strided.
template <class T, int kVectorSize, class Offsets>
__device__ __forceinline__ void store_sums(std::byte* address, const Sums<T, kVectorSize>& sums,
                                           int word_bytes, const Offsets& element_offsets) {
  const Pack<T, kVectorSize> pack = sums.rounded();
  if constexpr (kVectorSize > 1) {
    if (word_bytes > sizeof(T)) {
      if (word_bytes == 16) return pack.store(address);
      return word_bytes == 8 ? detail::store_words<8>(address, pack)
                             : detail::store_words<4>(address, pack);
    }
  }
#pragma unroll
  for (int i = 0; i < kVectorSize; ++i)
    *reinterpret_cast<T*>(i == 0 ? address : address + element_offsets[i]) = pack[i];
}

}  // namespace surefoot::kernels
