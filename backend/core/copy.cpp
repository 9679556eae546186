#include "backend/core/copy.h"

#include "backend/core/constant.h"
#include "kernels/indexing/launch.h"

namespace surefoot::backend {
namespace {

const std::byte* end_of(const Tensor& tensor) {
  int64_t last = 0;
  for (int64_t d = 0; d < tensor.dim(); ++d) last += (tensor.size(d) - 1) * tensor.stride(d);
  return bytes_of(tensor) + (last + 1) * tensor.element_size();
}

void assign_disjoint(Call& call, const Tensor& target, const Tensor& values,
                     const kernels::KernelCheck& check) {
  if (target.numel() == 0) return;
  const int64_t element = target.element_size();
  kernels::indexing::IndexedSpace space;
  space.element_bytes = static_cast<int>(element);
  space.table = mutable_bytes_of(target);
  if (!values.is_cpu()) space.direct = const_cast<std::byte*>(bytes_of(values));
  for (int64_t d = 0; d < target.dim(); ++d) {
    const int64_t stride = broadcast_stride(values, d, target.dim());
    space.add({target.size(d), stride * element, target.stride(d) * element, {}});
  }
  const auto plan =
      plan_move(space, kernels::indexing::MoveDirection::kWrite, storage_of(values),
                values.is_cpu() ? pattern_of(values) : kernels::Pattern{}, call.device.tuning());
  if (plan) return call.device.launch(*plan, check);
  // Too many axes for one launch, so take the outermost one apart.
  for (int64_t i = 0; i < target.size(0); ++i) {
    assign_disjoint(call, target[i], values.dim() == 0 ? values : values[i], check);
  }
}

}  // namespace

void assign(Call& call, const Tensor& target, const Tensor& values,
            const kernels::KernelCheck& check) {
  const bool is_shared = may_overlap(target, values);
  assign_disjoint(call, target, is_shared ? snapshot(call, values) : values, check);
}

Tensor contiguous(Call& call, const Tensor& tensor) {
  if (tensor.is_contiguous()) return tensor;
  Tensor copy = call.device.allocate(tensor.sizes(), tensor.scalar_type());
  assign_disjoint(call, copy, tensor, {});
  return copy;
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined() || !a.is_alias_of(b)) return false;
  return a.numel() != 0 && b.numel() != 0 && bytes_of(a) < end_of(b) && bytes_of(b) < end_of(a);
}

Tensor snapshot(Call& call, const Tensor& tensor) {
  const Tensor copy = call.device.allocate(distinct_sizes(tensor), tensor.scalar_type());
  assign_disjoint(call, copy, tensor, {});
  return copy.expand(tensor.sizes());
}

Tensor unshared(Call& call, const Tensor& input) {
  if (call.outputs.form() == Form::kFunctional || call.device.is_cpu()) return input;
  // No op takes more than two out= arguments.
  const bool is_shared = may_overlap(call.outputs[0], input) || may_overlap(call.outputs[1], input);
  return is_shared ? snapshot(call, input) : input;
}

}  // namespace surefoot::backend
