// Ops after which the host has waited for the device anyway, and so a deferred fault is free to
// see.

#include <ATen/core/Tensor.h>
#include <ATen/ops/_local_scalar_dense_ops.h>
#include <ATen/ops/copy_ops.h>

#include "registration/bind.h"

namespace surefoot::registration {
namespace {

at::Tensor& copy_(c10::DispatchKeySet keys, at::Tensor& self, const at::Tensor& src,
                  bool non_blocking) {
  ops::copy_::redispatch(keys & kBelowSurefoot, self, src, non_blocking);
  if (src.is_cuda() && self.is_cpu() && is_on()) backend::poll();
  return self;
}

at::Scalar item(c10::DispatchKeySet keys, const at::Tensor& self) {
  at::Scalar value = ops::_local_scalar_dense::redispatch(keys & kBelowSurefoot, self);
  if (self.is_cuda() && is_on()) backend::poll();
  return value;
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, BackendSelect, m) {
  m.impl("copy_", TORCH_FN(copy_));
  m.impl("_local_scalar_dense", TORCH_FN(item));
}

}  // namespace surefoot::registration
