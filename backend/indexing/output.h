// Output handling for the indexing ops that stock has no meta function for.
#pragma once

#include <ATen/ExpandUtils.h>
#include <ATen/MemoryOverlap.h>

#include "backend/call.h"

namespace surefoot::backend {

// A tensor that the user gave to be written must not share memory with itself or with `inputs`.
template <class... Inputs>
void require_no_overlap(const Call& call, const Inputs&... inputs) {
  if (call.form() == Form::kFunctional) return;
  at::assert_no_internal_overlap(call.output());
  (at::assert_no_overlap(call.output(), inputs), ...);
}

// The output of an op that stock writes as clone(), then the in-place op.
inline const Tensor& output_like(Call& call, const Tensor& self) {
  if (call.form() == Form::kInPlace) return call.output();
  if (self.is_non_overlapping_and_dense()) {
    return call.set_output(0, self.sizes(), self.strides(), self.scalar_type());
  }
  return call.set_output(0, self.sizes(), at::infer_dense_strides(self.sizes(), self.strides()),
                         self.scalar_type());
}

}  // namespace surefoot::backend
