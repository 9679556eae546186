// Ops that fold a batch into state which outlives it. They first wait for the thread's checks.

#include <ATen/core/Tensor.h>
#include <ATen/ops/_amp_foreach_non_finite_check_and_unscale_ops.h>
#include <ATen/ops/_batch_norm_with_update_ops.h>
#include <ATen/ops/_fused_moving_avg_obs_fq_helper_ops.h>
#include <ATen/ops/_native_batch_norm_legit_ops.h>
#include <ATen/ops/batch_norm_gather_stats_ops.h>
#include <ATen/ops/batch_norm_gather_stats_with_counts_ops.h>
#include <ATen/ops/batch_norm_stats_ops.h>
#include <ATen/ops/batch_norm_update_stats_ops.h>
#include <ATen/ops/cudnn_batch_norm_ops.h>
#include <ATen/ops/native_batch_norm_ops.h>

#include "registration/bind.h"

namespace surefoot::registration {
namespace {

constexpr auto kAlways = [](const auto&... /*args*/) { return true; };

constexpr auto kIfTraining = [](const auto& /*input*/, const auto& /*weight*/, const auto& /*bias*/,
                                const std::optional<at::Tensor>& running_mean,
                                const auto& /*running_var*/, bool training,
                                const auto&... /*rest*/) {
  return training && running_mean.has_value() && running_mean->defined();
};

template <auto kCommits, class Schema, class Signature = typename Schema::schema>
struct SyncPoint;

template <auto kCommits, class Schema, class Result, class... Args>
struct SyncPoint<kCommits, Schema, Result(Args...)> {
  static Result entry(c10::DispatchKeySet keys, Args... args) {
    keys = keys & kBelowSurefoot;
    // Under a guard that is off, the checks from before it may still be pending.
    const bool may_be_pending = is_on() || backend::thread_setting() == backend::Setting::kOff;
    if (may_be_pending && is_cpu_or_cuda(keys) && kCommits(args...)) {
      backend::wait_for_checks(backend::Whose::kOwn);
    }
    return Schema::redispatch(keys, args...);
  }
};

template <auto kCommits, class... Schemas>
void wait_before(torch::Library& library) {
  (library.impl(qualified_name<Schemas>().c_str(), TORCH_FN((SyncPoint<kCommits, Schemas>::entry))),
   ...);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, BackendSelect, m) {
  wait_before<kIfTraining, ops::native_batch_norm, ops::native_batch_norm_out,
              ops::_native_batch_norm_legit, ops::_native_batch_norm_legit_out,
              ops::cudnn_batch_norm>(m);
  wait_before<kAlways, ops::_batch_norm_with_update, ops::batch_norm_update_stats>(m);
  // SyncBatchNorm. The first result of these goes to the other ranks.
  wait_before<kAlways, ops::batch_norm_stats, ops::batch_norm_gather_stats,
              ops::batch_norm_gather_stats_with_counts>(m);
  // The observers of quantization-aware training.
  wait_before<kAlways, ops::_fused_moving_avg_obs_fq_helper>(m);
  // After this op GradScaler is half way through a step, and an error would leave it there.
  wait_before<kAlways, ops::_amp_foreach_non_finite_check_and_unscale_>(m);
}

}  // namespace surefoot::registration
