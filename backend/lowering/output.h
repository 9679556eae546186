// Output handling for the indexing ops that stock has no meta function for.
#pragma once

#include <ATen/MemoryOverlap.h>

#include "backend/core/copy.h"

namespace surefoot::backend {

// A tensor that the user gave to be written must not share memory with itself or with `inputs`.
template <class... Inputs>
void require_no_overlap(const Call& call, const Inputs&... inputs) {
  if (call.outputs.form() == Form::kFunctional) return;
  at::assert_no_internal_overlap(call.outputs[0]);
  (at::assert_no_overlap(call.outputs[0], inputs), ...);
}

// Stock generates the out= form of some ops: it runs the functional one, and copies the result. So
// there `out` may be any of the inputs.
template <class... Inputs>
void require_no_overlap_in_place(const Call& call, const Inputs&... inputs) {
  if (call.outputs.form() == Form::kInPlace) (at::assert_no_overlap(call.outputs[0], inputs), ...);
}

// What the output of such an op starts from.
inline Tensor initial_values(Call& call, const Tensor& self) {
  return self.is_same(call.outputs[0]) ? self : unshared(call, self);
}

// The output of an op that stock writes as clone(), then the in-place op.
inline const Tensor& output_like(Call& call, const Tensor& self) {
  if (call.outputs.form() == Form::kInPlace) return call.outputs[0];
  require_no_overlap(call);
  return call.outputs.set(0, self.sizes(), dense_strides(self), self.scalar_type());
}

}  // namespace surefoot::backend
