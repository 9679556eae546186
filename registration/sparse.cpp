// Where a user's indices enter a sparse tensor. Stock's own ops build theirs by other, unchecked
// ways.

#include <ATen/core/Tensor.h>
#include <ATen/ops/index_select_ops.h>

#include "backend/indexing/ops.h"
#include "backend/preconditions/index_alone.h"
#include "backend/preconditions/rules.h"
#include "registration/bind_check.h"
#include "registration/plain_tensors.h"

namespace surefoot::registration {
namespace {

using at::Tensor;

// Stock has one kernel for every backend, so another's key still leads to it.
c10::DispatchKeySet any_backend() { return c10::DispatchKeySet(c10::DispatchKey::CPU); }

// An op has one kernel at BackendSelect, so this one passes dense tensors on to `bind`'s.
Tensor select_slices(c10::DispatchKeySet keys, const Tensor& self, int64_t dim,
                     const Tensor& index) {
  using Dense = detail::Kernel<backend::index_select, ops::index_select>;
  if (!self.is_sparse() || !self.is_cuda() || !is_on() || !is_plain(index) ||
      index.device() != self.device() || dim < -self.dim() || dim >= self.dim()) {
    return Dense::entry(keys, self, dim, index);
  }
  const backend::Bounds bounds{c10::maybe_wrap_dim(dim, self.dim()), self.size(dim),
                               backend::Negatives::kWrap};
  const Tensor safe =
      backend::check_for_stock(Dense::op, backend::Subject::of(self), index, bounds);
  return ops::index_select::redispatch(keys & kBelowSurefoot, self, dim, safe);
}

}  // namespace

// Stock has its own kernels at BackendSelect for the constructors. It decomposes COO's at autograd,
// or in inference mode at the backend.
TORCH_LIBRARY_FRAGMENT(aten, m) {
  using c10::DispatchKey;
  for (const DispatchKey key : {DispatchKey::AutogradCPU, DispatchKey::AutogradCUDA,
                                DispatchKey::SparseCPU, DispatchKey::SparseCUDA}) {
    const char* op = "aten::sparse_coo_tensor.indices_size";
    m.impl(op, key, checking_kernel(backend::rules::sparse_coo, op, decomposition_keys));
  }
  for (const DispatchKey key : {DispatchKey::SparseCsrCPU, DispatchKey::SparseCsrCUDA}) {
    for (const char* op : {"aten::sparse_compressed_tensor.comp_plain_value_size",
                           "aten::sparse_compressed_tensor.comp_plain_value"}) {
      m.impl(op, key, checking_kernel(backend::rules::sparse_compressed, op, any_backend));
    }
  }
  m.impl("index_select", DispatchKey::BackendSelect, TORCH_FN(select_slices));
}

}  // namespace surefoot::registration
