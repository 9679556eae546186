// Ops after which the host has waited for the device anyway, so that a deferred fault is free to
// see, and one before which it must wait. The first two also serve the waits inside stock's
// kernels.

#include <ATen/core/Tensor.h>
#include <ATen/ops/_amp_foreach_non_finite_check_and_unscale_ops.h>
#include <ATen/ops/_local_scalar_dense_ops.h>
#include <ATen/ops/copy_ops.h>

#include "backend/faults/foreign/dead_context.h"
#include "registration/bind.h"

namespace surefoot::registration {
namespace {

void poll_if_on() {
  if (backend::current_setting() != backend::Setting::kOff) backend::poll();
}

// A wait is where a dead context mostly comes to light, and the program may catch that error.
void report_if_on(const at::Tensor& source) {
  if (!source.is_cuda() || backend::current_setting() == backend::Setting::kOff) return;
  backend::watch_device(source.device().index());
  backend::report_dead_context();
}

at::Tensor& copy_(c10::DispatchKeySet keys, at::Tensor& self, const at::Tensor& src,
                  bool non_blocking) try {
  ops::copy_::redispatch(keys & kBelowSurefoot, self, src, non_blocking);
  if (src.is_cuda() && self.is_cpu()) poll_if_on();
  return self;
} catch (const c10::Error&) {
  report_if_on(src);
  throw;
}

at::Scalar item(c10::DispatchKeySet keys, const at::Tensor& self) try {
  at::Scalar value = ops::_local_scalar_dense::redispatch(keys & kBelowSurefoot, self);
  if (self.is_cuda()) poll_if_on();
  return value;
} catch (const c10::Error&) {
  report_if_on(self);
  throw;
}

// After this op GradScaler is half way through a step, and an error would leave it there.
void unscale(c10::DispatchKeySet keys, at::TensorList self, at::Tensor& found_inf,
             const at::Tensor& inv_scale) {
  // Under a guard that is off, the checks from before it may still be pending.
  keys = keys & kBelowSurefoot;
  const bool may_be_pending = is_on() || backend::thread_setting() == backend::Setting::kOff;
  if (may_be_pending && is_cpu_or_cuda(keys)) backend::wait_for_checks(backend::Whose::kOwn);
  ops::_amp_foreach_non_finite_check_and_unscale_::redispatch(keys, self, found_inf, inv_scale);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, BackendSelect, m) {
  m.impl("copy_", TORCH_FN(copy_));
  m.impl("_local_scalar_dense", TORCH_FN(item));
  m.impl("_amp_foreach_non_finite_check_and_unscale_", TORCH_FN(unscale));
}

}  // namespace surefoot::registration
