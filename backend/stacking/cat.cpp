#include "backend/stacking/cat.h"

#include <ATen/WrapDimUtils.h>
#include <ATen/native/TensorShape.h>
#include <ATen/ops/cat_meta.h>

#include "backend/core/copy.h"
#include "backend/stacking/join.h"
#include "backend/stacking/mismatch.h"

namespace surefoot::backend {
namespace {

// Stock's checks of the shapes, without the output that its meta function would allocate. What they
// do not cover, a `dim` out of range or an input with no dimensions, is left for stock to report.
void check_cat_shapes(const at::ITensorListRef& tensors, int64_t dim) {
  for (const Tensor& tensor : tensors) {
    if (tensor.dim() == 0) return;
  }
  const Tensor* first = nullptr;
  int64_t position = -1;
  for (const Tensor& tensor : tensors) {
    ++position;
    if (at::native::cat_should_skip_tensor(tensor)) continue;
    if (first == nullptr) {
      first = &tensor;
      if (dim < -tensor.dim() || dim >= tensor.dim()) return;
      dim = at::maybe_wrap_dim(dim, tensor.dim());
    }
    at::native::check_cat_shape_except_dim(*first, tensor, dim, position);
  }
}

void explain_cat_shapes(const Call& call, const at::ITensorListRef& tensors, int64_t dim) {
  explained(call.name(), tensors, Trait::kShape, [&] { check_cat_shapes(tensors, dim); });
}

// Returns `dim`, wrapped. The meta function resizes an out= argument before it checks the shapes,
// so for that form they are checked first. Otherwise they need a second look only if it throws.
int64_t validate_cat(Call& call, const at::ITensorListRef& tensors, int64_t dim) {
  if (call.outputs.form() == Form::kOut) explain_cat_shapes(call, tensors, dim);
  try {
    return call.outputs.set_by<at::meta::structured_cat>(tensors, dim).dim;
  } catch (const c10::Error&) {
    explain_cat_shapes(call, tensors, dim);
    throw;
  }
}

void check_stack_shapes(at::TensorList tensors) {
  for (size_t i = 1; i < tensors.size(); ++i) {
    TORCH_CHECK(tensors[i].sizes() == tensors[0].sizes(),
                "stack expects each tensor to be equal size, but got ", tensors[0].sizes(),
                " at entry 0 and ", tensors[i].sizes(), " at entry ", i);
  }
}

// Stock stacks with cat, which keeps a channels-last format if every input has it.
bool may_stack_channels_last(const Tensor& first, int64_t dim) {
  const bool is_unsqueezed = dim == first.dim();
  const int64_t rank = first.dim() + (is_unsqueezed ? 1 : 0);
  if (rank != 4 && rank != 5) return false;
  const Tensor seen = is_unsqueezed ? first.unsqueeze(dim) : first;
  return seen.suggest_memory_format() != at::MemoryFormat::Contiguous;
}

}  // namespace

void cat(Call& call, const at::ITensorListRef& tensors, int64_t dim) {
  if (tensors.empty()) return call.decline();
  require_one_device(call, tensors);
  common_dtype(call, tensors);
  if (call.device.is_cpu()) {
    explain_cat_shapes(call, tensors, dim);
    return call.decline();
  }

  dim = validate_cat(call, tensors, dim);
  if (!kernel_converts_all(tensors, call.outputs[0].scalar_type())) return call.leave_to_stock();
  const Placement placement{.dim = dim, .inserts_dim = false};
  if (call.outputs.form() == Form::kFunctional) return join(call, tensors, placement);
  std::vector<Tensor> inputs;
  inputs.reserve(tensors.size());
  for (const Tensor& tensor : tensors) inputs.push_back(unshared(call, tensor));
  join(call, inputs, placement);
}

void stack(Call& call, at::TensorList tensors, int64_t dim) {
  if (tensors.empty()) return call.decline();
  dim = at::maybe_wrap_dim(dim, tensors[0].dim() + 1);
  explained(call.name(), tensors, Trait::kShape, [&] { check_stack_shapes(tensors); });
  require_one_device(call, tensors);
  const at::ScalarType dtype = common_dtype(call, tensors);
  if (call.prefers_stock()) return call.leave_to_stock();
  // Stock's own stack settles the strides of these, and then calls our cat.
  if (call.device.is_cpu() || call.outputs.form() == Form::kOut ||
      may_stack_channels_last(tensors[0], dim)) {
    return call.decline();
  }
  if (!kernel_converts_all(tensors, dtype)) return call.leave_to_stock();

  at::DimVector sizes(tensors[0].sizes());
  sizes.insert(sizes.begin() + dim, std::ssize(tensors));
  call.outputs.set(0, sizes, {}, dtype);
  join(call, tensors, {.dim = dim, .inserts_dim = true});
}

}  // namespace surefoot::backend
