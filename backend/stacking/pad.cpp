#include "backend/stacking/pad.h"

#include <ATen/ExpandUtils.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>

#include <algorithm>

#include "backend/check/checked_call.h"
#include "backend/core/constant.h"
#include "backend/stacking/join.h"
#include "backend/stacking/mismatch.h"

namespace surefoot::backend {
namespace {

Op pad_stack_op("surefoot::pad_stack");

// The largest size in each dimension, with the number of inputs inserted at `dim`.
at::DimVector padded_sizes(at::TensorList tensors, int64_t dim) {
  at::DimVector sizes(tensors[0].sizes());
  for (const Tensor& tensor : tensors) {
    for (size_t d = 0; d < sizes.size(); ++d) sizes[d] = std::max(sizes[d], tensor.sizes()[d]);
  }
  sizes.insert(sizes.begin() + dim, std::ssize(tensors));
  return sizes;
}

// Fails as stock's copy of a sequence into its place would.
void check_trailing_sizes(at::TensorList sequences) {
  at::DimVector place(sequences[0].sizes());
  for (const Tensor& sequence : sequences) {
    if (place.empty() || sequence.dim() == 0) return;
    place[0] = sequence.size(0);
    at::infer_size_dimvector(place, sequence.sizes());
  }
}

// Returns the type of the result.
at::ScalarType check_pad_stack(at::TensorList tensors) {
  TORCH_CHECK_VALUE(!tensors.empty(), "pad_stack expects at least one tensor");
  const Tensor& first = tensors[0];
  at::ScalarType dtype = first.scalar_type();
  for (const Tensor& tensor : tensors) {
    explained(pad_stack_op.name, tensors, Trait::kShape, [&] {
      TORCH_CHECK(tensor.dim() == first.dim(),
                  "pad_stack expects each tensor to have the same number of dimensions, but got ",
                  first.dim(), " and ", tensor.dim());
    });
    explained(pad_stack_op.name, tensors, Trait::kDevice, [&] {
      TORCH_CHECK(tensor.device() == first.device(),
                  "Expected all tensors to be on the same device, but found ", first.device(),
                  " and ", tensor.device());
    });
    dtype = explained(pad_stack_op.name, tensors, Trait::kDtype,
                      [&] { return c10::promoteTypes(dtype, tensor.scalar_type()); });
  }
  return dtype;
}

}  // namespace

bool are_plain_sequences(at::TensorList sequences) {
  return !sequences.empty() && std::ranges::all_of(sequences, [&](const Tensor& sequence) {
    const Tensor& first = sequences[0];
    return sequence.dim() > 0 && sequence.device() == first.device() &&
           sequence.sizes().slice(1) == first.sizes().slice(1) &&
           kernel_converts(sequence.scalar_type(), first.scalar_type());
  });
}

void pad_sequence(Call& call, at::TensorList sequences, bool batch_first,
                  double padding_value SUREFOOT_AND_PADDING_SIDE(SchemaString)) {
  if (padding_side != "left" && padding_side != "right") return call.decline();
  if (!are_plain_sequences(sequences)) {
    explained(call.name(), sequences, Trait::kShape, [&] { check_trailing_sizes(sequences); });
    return call.leave_to_stock();
  }
  if (call.device.is_cpu()) return call.decline();

  const at::ScalarType dtype = sequences[0].scalar_type();
  const Placement placement{.dim = batch_first ? 0 : 1,
                            .inserts_dim = true,
                            .padding_side = padding_side == "left"
                                                ? kernels::stacking::Side::kLeft
                                                : kernels::stacking::Side::kRight,
                            .filler = pattern_of(constant(padding_value, dtype))};
  call.outputs.set(0, padded_sizes(sequences, placement.dim), {}, dtype);
  join(call, sequences, placement);
}

Tensor pad_stack(at::TensorList tensors, const at::Scalar& fill) {
  const at::ScalarType dtype = check_pad_stack(tensors);
  CheckedCall call(pad_stack_op, Form::kFunctional, tensors[0].device());
  std::vector<Tensor> inputs = tensors.vec();
  for (Tensor& input : inputs) {
    require_storage({call.name(), "tensors"}, input);
    const at::ScalarType from = input.scalar_type();
    const bool can_join = call.device.is_cpu() ? from == dtype : kernel_converts(from, dtype);
    if (!can_join) input = input.to(dtype);
  }
  const Placement placement{
      .dim = 0, .inserts_dim = true, .filler = pattern_of(rounded_constant(fill, dtype))};
  call.outputs.set(0, padded_sizes(inputs, 0), {}, dtype);
  join(call, inputs, placement);
  call.finish();
  return call.outputs.take(0);
}

Tensor pad_stack_decomposed(at::TensorList tensors, const at::Scalar& fill) {
  const at::ScalarType dtype = check_pad_stack(tensors);
  std::vector<c10::SymInt> sizes = tensors[0].sym_sizes().vec();
  for (const Tensor& tensor : tensors) {
    for (size_t d = 0; d < sizes.size(); ++d) sizes[d] = sizes[d].max(tensor.sym_sizes()[d]);
  }
  std::vector<Tensor> padded;
  padded.reserve(tensors.size());
  for (const Tensor& tensor : tensors) {
    std::vector<c10::SymInt> margins;  // before and after, from the last dimension to the first
    for (int64_t d = tensor.dim() - 1; d >= 0; --d) {
      margins.insert(margins.end(), {0, sizes[d] - tensor.sym_size(d)});
    }
    padded.push_back(at::constant_pad_nd_symint(tensor.to(dtype), margins, fill));
  }
  return at::stack(padded).contiguous();
}

}  // namespace surefoot::backend
