// The device half of a WindowLayout.
#pragma once

#include "kernels/pooling/lanes.cuh"
#include "kernels/pooling/team.h"
#include "kernels/pooling/window_layout.h"

namespace surefoot::kernels::inline pooling {

// Keeps a value in its register, where the compiler would otherwise work it out anew at each use.
__device__ __forceinline__ void keep(unsigned& value) { asm("" : "+r"(value)); }

template <class T>
__device__ __forceinline__ void keep(const T*& global_address) {
  asm("" : "+l"(global_address));
  __builtin_assume(__isGlobal(global_address));
}

// The types and the loads of one Access.
template <class T, Access kAccess>
struct WindowAccess {
  static constexpr int kLanes = kAccess == Access::kScalar ? 1 : kMaxWordBytes / sizeof(T);

  using Index = std::conditional_t<kAccess == Access::kScalar, int64_t, int32_t>;
  using Value = Accumulator<T>;
  using Tap = Pack<T, kLanes>;
  using Sum = Sums<T, kLanes>;

  // Neither is negative. With a 32-bit Index, this is one widening multiply.
  __device__ __forceinline__ static int64_t bytes(Index position, int64_t stride_bytes) {
    using Unsigned = std::make_unsigned_t<Index>;
    return uint64_t{Unsigned(position)} * Unsigned(stride_bytes);
  }

  __device__ __forceinline__ static int64_t tap_bytes(const WindowLayout& layout) {
    return kAccess == Access::kPlanes ? sizeof(T) : layout.columns.source_stride_bytes;
  }

  __device__ __forceinline__ static Tap load(const WindowLayout& layout, const std::byte* address) {
    if constexpr (kAccess == Access::kVector) {
      return Tap::load(address);
    } else if constexpr (kAccess == Access::kShiftedVector) {
      return load_shifted<T, kLanes>(address, layout.source_storage);
    } else {
      return load_strided<T, kLanes>(address, layout.source_lane_bytes);
    }
  }

  // Loads the first `count` of neighbouring taps in a row, and leaves the others as they are.
  template <int kTaps>
  __device__ __forceinline__ static void load(const WindowLayout& layout, const std::byte* address,
                                              Index count, Tap (&taps)[kTaps]) {
    if constexpr (kAccess == Access::kPlanes) {
      // One address for each lane serves all its taps, through the loads' immediate offsets.
      const T* lanes[kLanes];
#pragma unroll
      for (int i = 0; i < kLanes; ++i) {
        lanes[i] =
            reinterpret_cast<const T*>(i == 0 ? address : address + layout.source_lane_bytes[i]);
        keep(lanes[i]);
      }
#pragma unroll
      for (int tap = 0; tap < kTaps && tap < count; ++tap) {
#pragma unroll
        for (int i = 0; i < kLanes; ++i) taps[tap][i] = lanes[i][tap];
      }
    } else {
#pragma unroll
      for (int tap = 0; tap < kTaps && tap < count; ++tap)
        taps[tap] = load(layout, address + tap * tap_bytes(layout));
    }
  }

  __device__ __forceinline__ static void store(const WindowLayout& layout, std::byte* address,
                                               const Sum& sum) {
    store_lanes(address, sum, layout.store_bytes, layout.target_lane_bytes);
  }

  // The first lane of a group, at the origin of its plane in the source and in the target.
  struct Planes {
    const std::byte* source;
    std::byte* target;
  };

  __device__ __forceinline__ static Planes planes(const WindowLayout& layout, Index minor_group,
                                                  Index major_group) {
    const Repeat& minor = layout.minor;
    const Repeat& major = layout.major;
    const Index i = min(minor_group * Index(minor.step), Index(minor.last));
    const Index j = min(major_group * Index(major.step), Index(major.last));
    return {
        layout.source + bytes(i, minor.source_stride_bytes) + bytes(j, major.source_stride_bytes),
        layout.target + bytes(i, minor.target_stride_bytes) + bytes(j, major.target_stride_bytes)};
  }

  __device__ __forceinline__ static Value extent(const WindowAxis& axis, Index output) {
    return static_cast<Value>(axis.extents[output].size());
  }
};

// Calls `body` with a WindowAccess.
template <class Body>
void with_access(Dtype dtype, Access access, Body&& body) {
  with_floating(dtype, [&]<class T>(T) {
    switch (access) {
      case Access::kVector:
        return body(WindowAccess<T, Access::kVector>{});
      case Access::kPlanes:
        return body(WindowAccess<T, Access::kPlanes>{});
      case Access::kShiftedVector:
        if constexpr (sizeof(T) <= kMaxShiftedElementBytes) {
          return body(WindowAccess<T, Access::kShiftedVector>{});
        }
        [[fallthrough]];
      case Access::kStrided:
        return body(WindowAccess<T, Access::kStrided>{});
      case Access::kScalar:
        return body(WindowAccess<T, Access::kScalar>{});
    }
  });
}

}  // namespace surefoot::kernels::inline pooling
