#include "backend/indexing/aliasing.h"

#include <algorithm>

#include "backend/indexing/move.h"

namespace surefoot::backend {
namespace {

const std::byte* end_of(const Tensor& tensor) {
  int64_t last = 0;
  for (int64_t d = 0; d < tensor.dim(); ++d) last += (tensor.size(d) - 1) * tensor.stride(d);
  return bytes_of(tensor) + (last + 1) * tensor.element_size();
}

}  // namespace

bool may_overlap(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined() || !a.is_alias_of(b)) return false;
  return a.numel() != 0 && b.numel() != 0 && bytes_of(a) < end_of(b) && bytes_of(b) < end_of(a);
}

Tensor snapshot(Call& call, const Tensor& tensor) {
  c10::DimVector sizes(tensor.sizes());
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    if (tensor.stride(d) == 0) sizes[d] = std::min<int64_t>(sizes[d], 1);
  }
  const Tensor copy = call.empty(sizes, tensor.scalar_type());
  assign(call, copy, tensor);
  return copy.expand(tensor.sizes());
}

Tensor unshared(Call& call, const Tensor& input) {
  if (call.form() == Form::kFunctional || call.on_cpu()) return input;
  // No op takes more than two out= arguments.
  const bool is_shared = may_overlap(call.output(0), input) || may_overlap(call.output(1), input);
  return is_shared ? snapshot(call, input) : input;
}

}  // namespace surefoot::backend
