// Everything that differs between the supported versions of PyTorch.
#pragma once

#include <ATen/core/Tensor.h>
#include <torch/version.h>

// Named tensors were removed in 2.13.
#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 13
#define SUREFOOT_DIMNAMES_PARAMETER , at::DimnameList
#define SUREFOOT_HAS_NAMES(tensor) (tensor).has_names()
#else
#define SUREFOOT_DIMNAMES_PARAMETER
#define SUREFOOT_HAS_NAMES(tensor) false
#endif

namespace surefoot::backend {

inline bool has_names([[maybe_unused]] const at::Tensor& tensor) {
  return SUREFOOT_HAS_NAMES(tensor);
}

}  // namespace surefoot::backend
