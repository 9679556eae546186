// Combining a value into global memory, and what the two atomic kernels share.
#pragma once

#include "kernels/indexing/scatter/atomic_plan.h"
#include "kernels/indexing/scatter/reduction.cuh"

namespace surefoot::kernels::indexing {

template <class To, class From>
__device__ __forceinline__ To same_bits(From from) {
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(to));
  return to;
}

// Of an offset and not an address, so that it does not depend on where the table was allocated.
template <int kBits>
__device__ __forceinline__ uint32_t hashed(uint64_t offset) {
  constexpr uint32_t kGoldenRatio = 0x9E3779B1;
  return static_cast<uint32_t>(offset) * kGoldenRatio >> (32 - kBits);
}

// `red` is spelled out: in a kernel that has a system fence, as one that reports does, ptxas makes
// atomicAdd return its old value.
#define SUREFOOT_RED(function, operation, Type, constraint)                                     \
  __device__ __forceinline__ void function(std::byte* address, Type value) {                    \
    asm volatile("red.global." operation " [%0], %1;" ::"l"(__cvta_generic_to_global(address)), \
                 constraint(value));                                                            \
  }
SUREFOOT_RED(red_add, "add.f32", float, "f")
SUREFOOT_RED(red_add, "add.f64", double, "d")
SUREFOOT_RED(red_add, "add.s32", int32_t, "r")
SUREFOOT_RED(red_add, "add.u64", int64_t, "l")
SUREFOOT_RED(red_min, "min.s32", int32_t, "r")
SUREFOOT_RED(red_min, "min.u32", uint32_t, "r")
SUREFOOT_RED(red_min, "min.s64", int64_t, "l")
SUREFOOT_RED(red_min, "min.u64", uint64_t, "l")
SUREFOOT_RED(red_max, "max.s32", int32_t, "r")
SUREFOOT_RED(red_max, "max.u32", uint32_t, "r")
SUREFOOT_RED(red_max, "max.s64", int64_t, "l")
SUREFOOT_RED(red_max, "max.u64", uint64_t, "l")
#undef SUREFOOT_RED

__device__ __forceinline__ void red_add(std::byte* address, Pack<float, 4> value) {
#if __CUDA_ARCH__ >= 900
  asm volatile(
      "red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(__cvta_generic_to_global(address)),
      "f"(value[0]), "f"(value[1]), "f"(value[2]), "f"(value[3]));
#else  // older code that the driver compiled for a newer device
#pragma unroll
  for (int i = 0; i < 4; ++i) red_add(address + i * sizeof(float), value[i]);
#endif
}

// Gives the T at `address` the minimum or maximum of itself and `value`. It was `seen` at some time
// in this launch. An extreme only moves one way, so a value that loses to that loses to the latest.
template <class T>
__device__ __forceinline__ void atomic_extreme(Reduce op, std::byte* address, T seen,
                                               Accumulator<T> value) {
  const bool is_max = op == Reduce::kMax;
  const auto wins = [&] {
    const auto old = static_cast<Accumulator<T>>(seen);
    return (is_max ? value > old : value < old) || (value != value && old == old);
  };
  if constexpr (kIsHalfType<T>) {
    while (wins()) {
      const auto expected = same_bits<uint16_t>(seen);
      const uint16_t found = atomicCAS(reinterpret_cast<uint16_t*>(address), expected,
                                       same_bits<uint16_t>(static_cast<T>(value)));
      if (found == expected) return;
      seen = same_bits<T>(found);
    }
  } else if constexpr (std::is_integral_v<T>) {
    if (wins()) is_max ? red_max(address, value) : red_min(address, value);
  } else if (wins()) {
    // As integers, positive floats keep their order and negative ones reverse it. A NaN takes the
    // bits that nothing beats. One that was there from the start is seen by all, and so stays.
    using Unsigned = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
    const Unsigned bits = value != value ? ~Unsigned{0} >> is_max : same_bits<Unsigned>(value);
    const auto as_signed = static_cast<std::make_signed_t<Unsigned>>(bits);
    if (as_signed >= 0) {
      is_max ? red_max(address, as_signed) : red_min(address, as_signed);
    } else {
      is_max ? red_min(address, bits) : red_max(address, bits);
    }
  }
}

// From L2, which has the other blocks' updates.
template <class T>
__device__ __forceinline__ T load_extreme(const std::byte* address) {
  return __ldcg(reinterpret_cast<const T*>(address));
}

// Calls `body` with a value of one of the types that have atomics.
template <class Body>
void with_atomic_type(Dtype dtype, Body body) {
  if (dtype == Dtype::kInt32) return body(int32_t{});
  if (dtype == Dtype::kInt64) return body(int64_t{});
  with_floating(dtype, body);
}

}  // namespace surefoot::kernels::indexing
