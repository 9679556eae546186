// For kernels above BackendSelect, where modes and transforms have not had their turn yet.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include "registration/bind.h"

namespace surefoot::registration {

// Whether it has elements of its own, on the CPU or on CUDA.
inline bool is_plain(const at::Tensor& tensor) {
  using c10::DispatchKey;
  constexpr c10::DispatchKeySet kWrappers({DispatchKey::Python, DispatchKey::Functionalize,
                                           DispatchKey::Batched, DispatchKey::FuncTorchBatched,
                                           DispatchKey::FuncTorchGradWrapper});
  return tensor.defined() && !tensor.key_set().has_any(kWrappers) &&
         is_cpu_or_cuda(tensor.key_set() & kBelowSurefoot);
}

// Whether no mode or transform lies between autograd and Surefoot's kernels.
inline bool comes_straight_to_us(c10::DispatchKeySet keys) {
  return (keys & c10::after_autograd_keyset).highestPriorityTypeId() ==
         c10::DispatchKey::BackendSelect;
}

// While it lives, no mode, tracer or transform sees the ops that a check calls.
class Unseen {
  using Key = c10::DispatchKey;

  c10::impl::ExcludeDispatchKeyGuard excluded_{c10::DispatchKeySet(
      {Key::Python, Key::PythonTLSSnapshot, Key::PythonDispatcher, Key::PreDispatch,
       Key::Functionalize, Key::FuncTorchDynamicLayerFrontMode,
       Key::FuncTorchDynamicLayerBackMode})};
};

}  // namespace surefoot::registration
