#include <algorithm>

#include "backend/copies/mapped_copy.h"
#include "backend/copies/ops.h"

namespace surefoot::backend {
namespace {

// From 0 to size - 1.
int64_t wrapped_shift(int64_t shift, int64_t size) {
  const int64_t rest = shift % size;
  return rest < 0 ? rest + size : rest;
}

// A view if there is one.
Tensor flattened(Call& call, const Tensor& tensor) {
  if (tensor.is_contiguous()) return tensor.view({-1});
  const Tensor copy = call.device.allocate(tensor.sizes(), tensor.scalar_type());
  copy_mapped(call, copy, tensor);
  return copy.view({-1});
}

}  // namespace

void roll(Call& call, const Tensor& self, c10::SymIntArrayRef shifts, at::IntArrayRef dims) {
  const int64_t rank = self.dim();
  const bool is_flat = dims.empty();
  const auto is_a_dim = [rank](int64_t dim) { return dim >= -rank && dim < rank; };
  if (!is_copyable(self) || !has_common_dtype(self) ||
      shifts.size() != (is_flat ? 1 : dims.size()) || !std::ranges::all_of(dims, is_a_dim)) {
    return call.decline();
  }
  if (call.prefers_stock()) return call.leave_to_stock();
  const Tensor& result = call.outputs.set(0, self.sizes(), {}, self.scalar_type());

  Mapping mapping{kernels::copies::Edge::kWrap};
  if (is_flat) {
    mapping.leads = {wrapped_shift(shifts[0].expect_int(), self.numel())};
    return copy_mapped(call, flattened(call, result), flattened(call, self), mapping);
  }
  mapping.leads.resize(rank, 0);
  for (size_t i = 0; i < dims.size(); ++i) {
    int64_t& lead = mapping.leads[c10::maybe_wrap_dim(dims[i], rank)];
    const int64_t size = self.size(dims[i]);
    lead = (lead + wrapped_shift(shifts[i].expect_int(), size)) % size;
  }
  copy_mapped(call, result, self, mapping);
}

}  // namespace surefoot::backend
