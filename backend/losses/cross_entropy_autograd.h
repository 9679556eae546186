// The fused loss under autograd.
#pragma once

#include "backend/losses/cross_entropy.h"

namespace surefoot::backend {

// Whether a gradient, if one is needed, can come from the fused node.
bool can_record(const CrossEntropy& loss);

// The loss, with that node if it needs one.
Tensor record_cross_entropy(const CrossEntropy& loss);

}  // namespace surefoot::backend
