// Copies between tensors, and the handling of inputs that share memory with what a call writes.
//
// Stock refuses the overlaps that it can prove, and so do we. It proves none where a tensor has
// gaps or repeats, and its kernels then race. Ours read such an input from a copy.
#pragma once

#include "backend/core/call.h"
#include "kernels/faults/slot.h"

namespace surefoot::backend {

// Sets every element of `target` to `values`, which may be a constant, if the gate lets it.
void assign(Call& call, const Tensor& target, const Tensor& values,
            const kernels::KernelCheck& check = {});

// As Tensor::contiguous, but on our kernel.
Tensor contiguous(Call& call, const Tensor& tensor);

// Whether the bytes from the first element of one to its last meet those of the other.
bool may_overlap(const Tensor& a, const Tensor& b);

// A copy on the call's device. What is expanded stays so.
Tensor snapshot(Call& call, const Tensor& tensor);

// `input`, or a snapshot if writing the call's outputs, which must have their sizes, could change
// it.
Tensor unshared(Call& call, const Tensor& input);

}  // namespace surefoot::backend
