// The step that every stacking op ends with: lay the inputs out in the call's output.
#pragma once

#include <ATen/core/IListRef.h>

#include "backend/core/call.h"
#include "kernels/stacking/stacking.h"

namespace surefoot::backend {

// See kernels::stacking::Stacking.
struct Placement {
  int64_t dim;
  bool inserts_dim;
  kernels::stacking::Side padding_side = kernels::stacking::Side::kRight;
  kernels::Pattern filler;
};

// Whether the kernel makes this cast: one that promotion allows, between types it computes with.
bool kernel_converts(at::ScalarType from, at::ScalarType to);

bool kernel_converts_all(const at::ITensorListRef& tensors, at::ScalarType to);

// The inputs have been checked. On the CPU they have the output's type.
void join(Call& call, const at::ITensorListRef& tensors, const Placement& placement);

}  // namespace surefoot::backend
