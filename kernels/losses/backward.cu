// Turns each saved logit into its gradient. An ignored row was never saved, and gets zeros.

#include "kernels/losses/launch.h"
#include "kernels/losses/row.cuh"

namespace surefoot::kernels::losses {
namespace {

template <class T, bool kTakesWords>
__global__ void __launch_bounds__(kTeamThreads, kMinRowBlocks<T>)
    cross_entropy_gradient(const __grid_constant__ BackwardPlan plan) {
  using Acc = Accumulator<T>;
  const RowShare share(plan, blockIdx.x);
  if (share.row >= plan.rows.count) return;
  bool is_bad = false;  // the forward pass has reported it
  const Row row(plan, share.row, is_bad);
  const auto* statistics = reinterpret_cast<const RowStatistics<Acc>*>(plan.statistics);
  const RowStatistics<Acc> own = statistics[row.number];
  Acc upstream = load_number<T>(row.loss, plan.is_loss_wide);
  if (plan.reduction == Reduction::kMean) upstream /= statistics[plan.rows.count].scale;

  const Acc scale = upstream * own.scale;
  const Acc uniform = upstream * plan.uniform_share.as<Acc>();
  const Acc at_label =
      upstream * plan.label_share.as<Acc>() * weight_of<T>(plan, max(row.label, 0));
  const bool is_uniform = !plan.smooths || plan.class_weights.data == nullptr;
  const Acc common = plan.smooths && is_uniform ? uniform : 0;

  const RowWalk<T, kTakesWords> walk(plan, row, share, /*reads=*/row.has_label());
  walk([&]<int kSize>(Logits<T, kSize>& logits) {
    if (!row.has_label()) return;
    Acc gradient[kSize];
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      gradient[i] = scale * exponential(Acc(logits.values[i]) - own.max) - common;
    }
    if (!is_uniform) {
#pragma unroll
      for (int i = 0; i < kSize && i < logits.count; ++i) {
        gradient[i] -= uniform * weight_of<T>(plan, logits.first + i * logits.step);
      }
    }
    const int distance = row.label - logits.first;
    if (distance >= 0 && distance < kSize * logits.step) {
#pragma unroll
      for (int i = 0; i < kSize; ++i) gradient[i] -= distance == i * logits.step ? at_label : 0;
    }
#pragma unroll
    for (int i = 0; i < kSize; ++i) logits.values[i] = static_cast<T>(gradient[i]);
  });
}

}  // namespace

cudaError_t launch(const BackwardPlan& plan, cudaStream_t stream) {
  with_floating(plan.dtype, [&]<class T>(T) {
    const auto kernel =
        plan.takes_words ? cross_entropy_gradient<T, true> : cross_entropy_gradient<T, false>;
    kernel<<<static_cast<unsigned>(plan.items), kTeamThreads, 0, stream>>>(plan);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::losses
