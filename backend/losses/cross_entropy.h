// cross_entropy with class labels, fused.
#pragma once

#include "backend/check/checked_call.h"

namespace surefoot::backend {

extern Op cross_entropy_op;

struct CrossEntropy {
  Tensor logits;
  Tensor labels;
  Tensor weight;  // may be undefined
  int64_t reduction;
  int64_t ignore_index;
  double smoothing;

  int64_t class_dim() const { return logits.dim() == 1 ? 0 : 1; }
  Bounds label_bounds() const {
    return {class_dim(), logits.size(class_dim()), Negatives::kReject, Role::kLabel, ignore_index};
  }
};

// Whether the call is well formed, on one CUDA device, and within the kernels' limits.
bool can_fuse(const CrossEntropy& loss);

struct FusedLoss {
  Tensor loss;
  Tensor saved_logits;  // a copy, in which the rows without a label hold anything
  Tensor statistics;
};

// The last two results are defined only if it `saves`.
FusedLoss fused_cross_entropy(const CrossEntropy& loss, bool saves);

// `saved.logits` is the copy. With `overwrites`, the gradient takes its memory.
Tensor fused_cross_entropy_gradient(const CrossEntropy& saved, const Tensor& statistics,
                                    const Tensor& grad_output, bool overwrites);

// Has stock's decomposition, `run`, compute a loss with label smoothing. That reads the labels
// itself, so unless the call waits it gets a checked copy.
Tensor smoothed_cross_entropy(const CrossEntropy& loss,
                              c10::function_ref<Tensor(const Tensor&)> run);

}  // namespace surefoot::backend
