// The element types that kernels compute with. Kernels that only move data see words instead.
#pragma once

#include <cstdint>

namespace surefoot::kernels {

enum class Dtype : uint8_t {
  kHalf,
  kBFloat16,
  kFloat,
  kDouble,
  kBool,
  kUInt8,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
};

constexpr bool is_floating(Dtype dtype) { return dtype <= Dtype::kDouble; }

constexpr int size_of(Dtype dtype) {
  switch (dtype) {
    case Dtype::kBool:
    case Dtype::kUInt8:
    case Dtype::kInt8:
      return 1;
    case Dtype::kHalf:
    case Dtype::kBFloat16:
    case Dtype::kInt16:
      return 2;
    case Dtype::kFloat:
    case Dtype::kInt32:
      return 4;
    default:
      return 8;
  }
}

// Half types accumulate in float; every other type accumulates in itself.
constexpr Dtype accumulator_of(Dtype dtype) {
  return dtype == Dtype::kHalf || dtype == Dtype::kBFloat16 ? Dtype::kFloat : dtype;
}

}  // namespace surefoot::kernels
