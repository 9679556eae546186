// From a Dtype to its device type.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <type_traits>

#include "kernels/common/dtype.h"

namespace surefoot::kernels {

template <class T>
inline constexpr bool kIsHalfType = std::is_same_v<T, __half> || std::is_same_v<T, __nv_bfloat16>;

template <class T>
inline constexpr bool kIsFloating = kIsHalfType<T> || std::is_floating_point_v<T>;

template <class T>
using Accumulator = std::conditional_t<kIsHalfType<T>, float, T>;

// Calls `body` with a value of the type. `dtype` is a floating type.
template <class Body>
void with_floating(Dtype dtype, Body&& body) {
  switch (dtype) {
    case Dtype::kHalf:
      return body(__half{});
    case Dtype::kBFloat16:
      return body(__nv_bfloat16{});
    case Dtype::kFloat:
      return body(float{});
    default:
      return body(double{});
  }
}

template <class Body>
void with_dtype(Dtype dtype, Body&& body) {
  switch (dtype) {
    case Dtype::kBool:
      return body(bool{});
    case Dtype::kUInt8:
      return body(uint8_t{});
    case Dtype::kInt8:
      return body(int8_t{});
    case Dtype::kInt16:
      return body(int16_t{});
    case Dtype::kInt32:
      return body(int32_t{});
    case Dtype::kInt64:
      return body(int64_t{});
    default:
      return with_floating(dtype, body);
  }
}

}  // namespace surefoot::kernels
