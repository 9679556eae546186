#include "backend/core/constant.h"
#include "backend/indexing/ops.h"
#include "backend/lowering/output.h"
#include "backend/lowering/subscripts.h"
#include "backend/lowering/write.h"

namespace surefoot::backend {
namespace {

// These two ops tolerate an expanded target, where the others refuse it.
void warn_if_expanded(const Call& call) {
  const bool is_expanded = at::has_internal_overlap(call.outputs[0]) == at::MemOverlap::Yes;
  if (call.device.is_cpu() || !is_expanded) return;
  TORCH_WARN("Use of ", call.name(), " on expanded tensors is deprecated. Please clone() the ",
             "tensor before performing this operation.");
}

// A single value that is on the CPU stays there, and travels as a kernel argument.
Tensor within_reach(const Call& call, const Value& value) {
  const bool is_reachable = value.is_cpu() || value.device() == call.device.id();
  return is_reachable ? Tensor(value) : value.to(call.device.id());
}

void fill_slices(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                 const Tensor& value) {
  const Tensor& output = output_like(call, self);
  warn_if_expanded(call);
  require_no_overlap_in_place(call, index);
  overwrite(call, initial_values(call, self), slices(output, dim, index, Negatives::kWrap), value);
}

bool can_fill(const Tensor& self, const Index& index, bool value_is_complex) {
  return index.scalar_type() == at::kLong && index.dim() <= 1 &&
         (self.is_complex() || !value_is_complex);
}

}  // namespace

void index_put(CheckedCall& call, const Tensor& self, const Indices& indices, const Value& values,
               bool accumulate) {
  const Tensor& output = output_like(call, self);
  const bool has_own_type = values.scalar_type() == self.scalar_type();
  if (!accumulate && values.numel() == 1 && !call.device.is_cpu() &&
      (values.is_cpu() || has_own_type)) {
    if (const std::optional<Selection> masked = where_masked(output, indices)) {
      warn_if_expanded(call);
      if (call.outputs.form() == Form::kInPlace) {
        at::assert_no_partial_overlap(output, masked->lists.front().index);
      }
      require_no_overlap_in_place(call, values);
      const Tensor value = has_own_type ? within_reach(call, values).squeeze()
                                        : constant(values.item(), self.scalar_type());
      return overwrite(call, initial_values(call, self), *masked, value);
    }
  }

  const std::optional<Selection> selection = subscripted(call, output, indices);
  if (!selection) return call.leave_to_stock();
  if (!has_own_type || !at::is_expandable_to(values.sizes(), selection->sizes)) {
    return leave_to_stock(call, *selection);
  }
  warn_if_expanded(call);
  require_no_overlap_in_place(call, values);
  for (const Selection::List& list : selection->lists)
    require_no_overlap_in_place(call, list.index);
  const Tensor initial = initial_values(call, self);
  if (accumulate) {
    reduce_into(call, initial, *selection, within_reach(call, values), {}, Order::kFixed);
  } else {
    overwrite(call, initial, *selection, within_reach(call, values));
  }
}

void index_put_impl(CheckedCall& call, const Tensor& self, const Indices& indices,
                    const Value& values, bool accumulate, bool /*unsafe*/) {
  index_put(call, self, indices, values, accumulate);
}

void index_fill(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                const Scalar& value) {
  if (!can_fill(self, index, value.isComplex())) return call.leave_to_stock();
  fill_slices(call, self, dim, index, constant(value, self.scalar_type()));
}

void index_fill_tensor(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                       const Value& value) {
  if (value.dim() != 0 || !can_fill(self, index, value.is_complex())) return call.leave_to_stock();
  // Stock always fetches the value. That wait is only needed to convert it.
  const bool is_usable = value.scalar_type() == self.scalar_type();
  fill_slices(call, self, dim, index,
              is_usable ? within_reach(call, value) : constant(value.item(), self.scalar_type()));
}

void put(CheckedCall& call, const Tensor& self, const Index& index, const Tensor& source,
         bool accumulate) {
  if (index.scalar_type() != at::kLong || source.scalar_type() != self.scalar_type() ||
      source.numel() != index.numel()) {
    return call.leave_to_stock();
  }
  require_no_overlap(call);
  require_no_overlap_in_place(call, index, source);
  const Selection selection = flat(call, output_like(call, self), index);
  const Tensor values = source.reshape(index.sizes());
  const Tensor initial = initial_values(call, self);
  accumulate ? reduce_into(call, initial, selection, values, {})
             : overwrite(call, initial, selection, values);
}

// Reached above autograd, so that the message names this op and not the scatter inside it.
void one_hot(CheckedCall& call, Tensor& self, int64_t num_classes) {
  if (self.scalar_type() != at::kLong || self.numel() == 0) return call.decline();
  if (num_classes == -1) num_classes = std::max<int64_t>(self.max().item<int64_t>(), 0) + 1;
  if (num_classes < 1) return call.decline();

  c10::DimVector sizes(self.sizes());
  sizes.push_back(num_classes);
  Selection selection{.table = call.outputs.set(0, sizes, {}, at::kLong), .distinct = true};
  selection.keep(0, self.dim());
  const Bounds classes{.dim = self.dim(), .size = num_classes, .role = Role::kLabel};
  Index labels(self);
  labels.argument = &self;
  selection.lists.push_back({labels, classes, 1, self.dim()});
  overwrite(call, constant(0, at::kLong), selection, constant(1, at::kLong));
}

}  // namespace surefoot::backend
