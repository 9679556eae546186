// Integer helpers that planners and kernels share.
#pragma once

#include <bit>
#include <cstdint>

#ifdef __CUDACC__
#define SUREFOOT_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define SUREFOOT_HOST_DEVICE inline
#endif

// For loops off the hot path, which would only cost code and registers if they were unrolled.
#ifdef __CUDA_ARCH__
#define SUREFOOT_KEEP_ROLLED _Pragma("unroll 1")
#else
#define SUREFOOT_KEEP_ROLLED
#endif

namespace surefoot::kernels {

template <class T>
SUREFOOT_HOST_DEVICE constexpr T ceil_div(T value, T step) {
  return (value + step - 1) / step;
}

template <class T>
SUREFOOT_HOST_DEVICE constexpr T round_up(T value, T step) {
  return ceil_div(value, step) * step;
}

template <class Index>
struct Interval {
  Index begin;
  Index end;  // at or before `begin` if the interval is empty

  SUREFOOT_HOST_DEVICE Index size() const { return end - begin; }
  SUREFOOT_HOST_DEVICE bool holds(Index i) const { return i >= begin && i < end; }
};

// `value` is at least 1.
constexpr int log2_floor(int64_t value) { return std::bit_width(static_cast<uint64_t>(value)) - 1; }

constexpr int log2_ceil(int64_t value) { return std::bit_width(static_cast<uint64_t>(value - 1)); }

// The largest count or offset that a 32-bit kernel accepts.
inline constexpr int64_t kMaxNarrowOffset = INT32_MAX;

}  // namespace surefoot::kernels
