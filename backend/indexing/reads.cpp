#include <ATen/ops/gather_meta.h>
#include <c10/core/GradMode.h>

#include "backend/indexing/ops.h"
#include "backend/lowering/output.h"
#include "backend/lowering/read.h"
#include "backend/lowering/subscripts.h"

namespace surefoot::backend {
namespace {

constexpr Negatives kAlongDimNegatives = kAlongDimWraps ? Negatives::kWrap : Negatives::kReject;

// As along_dim, but the table and the index broadcast in the other dimensions.
std::optional<Selection> along_dim_broadcast(const Tensor& table, int64_t dim, const Index& index) {
  if (table.dim() != index.dim()) return std::nullopt;
  Selection selection = along_dim(table, dim, index, kAlongDimNegatives);
  for (int64_t d = 0; d < table.dim(); ++d) {
    if (d == selection.lists.front().bounds.dim || table.size(d) == index.size(d)) continue;
    if (table.size(d) != 1 && index.size(d) != 1) return std::nullopt;
    if (table.size(d) == 1) {
      selection.table_strides[d] = 0;
    } else {
      selection.sizes[d] = table.size(d);
    }
  }
  return selection;
}

}  // namespace

void index(CheckedCall& call, const Tensor& self, const Indices& indices) {
  const std::optional<Selection> selection = subscripted(call, self, indices);
  if (!selection) return call.leave_to_stock();
  require_no_overlap(call, self);
  for (const Selection::List& list : selection->lists) require_no_overlap(call, list.index);
  read(call, *selection,
       call.outputs.set(0, selection->sizes, result_strides(*selection), self.scalar_type()));
}

void index_select(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index) {
  if (index.dim() > 1 || !is_integer_index(index) || (self.dim() == 0 && index.numel() != 1)) {
    return call.leave_to_stock();
  }
  const Selection selection = slices(self, dim, index);
  require_no_overlap(call, self, index);
  const at::IntArrayRef sizes = self.dim() == 0 ? self.sizes() : at::IntArrayRef(selection.sizes);
  read(call, selection, call.outputs.set(0, sizes, {}, self.scalar_type()));
}

void gather(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
            bool sparse_grad) {
  call.outputs.set_by<at::meta::structured_gather>(self, dim, index, sparse_grad);
  read(call, along_dim(self, dim, index), call.outputs[0]);
}

void take(CheckedCall& call, const Tensor& self, const Index& index) {
  if (index.scalar_type() != at::kLong) return call.leave_to_stock();
  require_no_overlap(call, self, index);
  const Tensor& output = call.outputs.set(0, index.sizes(), {}, self.scalar_type());
  read(call, flat(call, self, index), output);
}

// Reached above autograd, since stock's decomposition wraps every index into range.
void take_along_dim(CheckedCall& call, const Tensor& self, const Index& indices,
                    std::optional<int64_t> dim) {
  if (indices.scalar_type() != at::kLong) return call.decline();
  const std::optional<Selection> selection =
      dim ? along_dim_broadcast(self, *dim, indices)
          : flat(call, self.detach(), indices.as(indices.reshape({-1})), kAlongDimNegatives);
  if (!selection) return call.decline();

  if (is_differentiated(self) || call.prefers_stock() ||
      (call.outputs.form() == Form::kOut && is_differentiated(call.outputs[0]))) {
    if (!selection->is_empty()) check_for_stock(call, *selection);
    return call.decline();
  }
  if (call.device.is_cpu() && !selection->is_empty()) return leave_to_stock(call, *selection);
  require_no_overlap(call);  // stock checks only what it derives from the inputs
  read(call, *selection, call.outputs.set(0, selection->sizes, {}, self.scalar_type()));
  if (call.outputs.form() == Form::kOut && !call.outputs[0].is_inference()) {
    call.outputs[0].unsafeGetTensorImpl()->bump_version();
  }
}

}  // namespace surefoot::backend
