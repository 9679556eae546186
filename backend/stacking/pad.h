// pad_sequence and pad_stack: stacking of inputs that differ in size.
#pragma once

#include "backend/core/call.h"

#include "backend/core/compat.h"

namespace surefoot::backend {

// Whether these sequences need nothing but padding. Stock also broadcasts their trailing
// dimensions, moves them between devices and casts them in any way.
bool are_plain_sequences(at::TensorList sequences);

void pad_sequence(Call& call, at::TensorList sequences, bool batch_first,
                  double padding_value SUREFOOT_AND_PADDING_SIDE(SchemaString));

// The kernel of surefoot::pad_stack, for dense CPU and CUDA tensors. It needs no guard.
Tensor pad_stack(at::TensorList tensors, const at::Scalar& fill);

// The same from stock ops, for whatever must see it in pieces: tracing, vmap, forward-mode AD.
Tensor pad_stack_decomposed(at::TensorList tensors, const at::Scalar& fill);

}  // namespace surefoot::backend
