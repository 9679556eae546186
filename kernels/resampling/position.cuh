// Where an output samples the input. Each operation rounds as it does in stock's CUDA kernels.
#pragma once

#include "kernels/common/planes.cuh"
#include "kernels/resampling/resampling_plan.h"

namespace surefoot::kernels::resampling {

template <class Acc, class Index>
__device__ __forceinline__ Acc position_of(const SampleAxis& axis, Index output) {
  if constexpr (sizeof(Acc) > sizeof(float)) {
    if (axis.filter == Filter::kNearest) return position_of<float>(axis, output);
  }
  return fma(axis.scale.as<Acc>(), static_cast<Acc>(output) + Acc(axis.lead), Acc(axis.shift));
}

// The conversion saturates.
template <class Index, class Acc>
__device__ __forceinline__ Index floor_of(Acc position) {
  return static_cast<Index>(floor(position));
}

}  // namespace surefoot::kernels::resampling
