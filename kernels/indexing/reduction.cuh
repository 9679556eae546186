#pragma once

#include "kernels/common/dtype.cuh"
#include "kernels/indexing/reduction.h"

namespace surefoot::kernels::inline indexing {

// A NaN wins a minimum or a maximum, as in stock. For bool, a sum is `or` and a product is `and`.
template <class T>
__device__ __forceinline__ T combine(Reduce op, T earlier, T later) {
  bool is_nan = false;
  if constexpr (std::is_floating_point_v<T>) is_nan = isnan(later);
  switch (op) {
    case Reduce::kProduct:
      return static_cast<T>(+earlier * +later);
    case Reduce::kMin:
      return later < earlier || is_nan ? later : earlier;
    case Reduce::kMax:
      return later > earlier || is_nan ? later : earlier;
    case Reduce::kLast:
      return later;
    default:
      return static_cast<T>(earlier + later);
  }
}

template <class T>
__device__ __forceinline__ T scaled(const Reduction& reduction, T value) {
  if constexpr (std::is_floating_point_v<T>) {
    return value * static_cast<T>(reduction.alpha);
  } else {
    return combine(Reduce::kProduct, value, static_cast<T>(reduction.integer_alpha));
  }
}

}  // namespace surefoot::kernels::inline indexing
