// Two ops that stock decomposes above BackendSelect, into pieces which forgive a bad index.

#include <ATen/core/Tensor.h>
#include <ATen/functorch/BatchedTensorImpl.h>
#include <ATen/ops/one_hot_ops.h>
#include <ATen/ops/take_along_dim_ops.h>

#include "backend/core/compat.h"
#include "backend/preconditions/index_alone.h"
#include "registration/bind.h"
#include "registration/plain_tensors.h"

namespace surefoot::registration {
namespace {

using at::Tensor;

backend::Op along_dim_op(ops::take_along_dim::name);
backend::Op one_hot_op(ops::one_hot::name);

void check_unwrapped(const Tensor& index, at::ScalarType dtype, at::IntArrayRef sizes, int64_t dim,
                     int64_t size, int64_t role) {
  if (!is_plain(index)) return;
  const Unseen unseen;
  const bool is_label = static_cast<backend::Role>(role) == backend::Role::kLabel;
  const bool wraps = !is_label && backend::kAlongDimWraps;
  const backend::Bounds bounds{dim, size,
                               wraps ? backend::Negatives::kWrap : backend::Negatives::kReject,
                               static_cast<backend::Role>(role)};
  backend::check_before_decomposition(is_label ? one_hot_op : along_dim_op,
                                      {dtype, c10::DimVector(sizes)}, index, bounds);
}

// The check is an op so that torch.func's transforms take their wrappers off the index.
void check_wrapped(const Tensor& index, at::ScalarType dtype, at::IntArrayRef sizes, int64_t dim,
                   int64_t size, int64_t role) {
  static const auto op = c10::Dispatcher::singleton()
                             .findSchemaOrThrow("surefoot::_check_before_decomposition", "")
                             .typed<decltype(check_unwrapped)>();
  op.call(index, dtype, sizes, dim, size, role);
}

// Every sample is checked at once, so a position includes the dimensions that are mapped over.
void check_batched(const Tensor& index, at::ScalarType dtype, at::IntArrayRef sizes, int64_t dim,
                   int64_t size, int64_t role) {
  check_wrapped(at::functorch::maybeGetBatchedImpl(index)->value(), dtype, sizes, dim, size, role);
}

bool has_known_sizes(const Tensor& tensor) {
  return !tensor.is_nested() && !tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides();
}

// A malformed call is left for stock to refuse.
template <class... Out>
void check_along_dim(const Tensor& self, const Tensor& indices, std::optional<int64_t> dim,
                     const Out&... /*out*/) {
  if (indices.scalar_type() != at::kLong || !has_known_sizes(indices)) return;
  if (!has_known_sizes(self) || self.numel() == 0) return;
  if (!dim) {
    return check_wrapped(indices, self.scalar_type(), self.sizes(), 0, self.numel(),
                         static_cast<int64_t>(backend::Role::kFlatIndex));
  }
  if (indices.dim() != self.dim() || *dim < -self.dim() || *dim >= self.dim()) return;
  check_wrapped(indices, self.scalar_type(), self.sizes(), c10::maybe_wrap_dim(*dim, self.dim()),
                self.size(*dim), static_cast<int64_t>(backend::Role::kIndex));
}

void check_classes(const Tensor& self, int64_t num_classes) {
  if (self.scalar_type() != at::kLong || !has_known_sizes(self) || num_classes < 1) return;
  c10::DimVector sizes(self.sizes());
  sizes.push_back(num_classes);
  check_wrapped(self, at::kLong, sizes, self.dim(), num_classes,
                static_cast<int64_t>(backend::Role::kLabel));
}

template <auto kCheck, class Schema, class Signature = typename Schema::schema>
struct KeptWhole;

template <auto kCheck, class Schema, class Result, class... Args>
struct KeptWhole<kCheck, Schema, Result(Args...)> {
  // Lets the op through to the body that `bind` gave it, which must decline() if a gradient is
  // needed. Anything in between, such as a Python mode, expects the op in pieces.
  static Result at_autograd(c10::DispatchKeySet keys, Args... args) {
    if (is_on() && comes_straight_to_us(keys))
      return Schema::redispatch(keys & c10::after_autograd_keyset, args...);
    if (is_on()) kCheck(args...);
    return Schema::redispatch(decomposition_keys(), args...);
  }

  // vmap has decompositions of its own, directly below this key.
  static Result at_vmap(c10::DispatchKeySet keys, Args... args) {
    keys = keys & c10::DispatchKeySet(c10::DispatchKeySet::FULL_AFTER,
                                      c10::DispatchKey::FuncTorchVmapMode);
    if (is_on() && keys.has(c10::DispatchKey::FuncTorchBatched)) kCheck(args...);
    return Schema::redispatch(keys, args...);
  }
};

template <auto kCheck, class Schema>
void keep_whole(torch::Library& library) {
  using Kernels = KeptWhole<kCheck, Schema>;
  const std::string name = qualified_name<Schema>();
  library.impl(name.c_str(), c10::DispatchKey::AutogradCPU, TORCH_FN(Kernels::at_autograd));
  library.impl(name.c_str(), c10::DispatchKey::AutogradCUDA, TORCH_FN(Kernels::at_autograd));
  library.impl(name.c_str(), c10::DispatchKey::FuncTorchVmapMode, TORCH_FN(Kernels::at_vmap));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(surefoot, m) {
  constexpr const char* kName = "_check_before_decomposition";
  m.def(
      "_check_before_decomposition(Tensor index, ScalarType dtype, int[] sizes, int dim, int size, "
      "int role) -> ()");
  m.impl(kName, c10::DispatchKey::CompositeExplicitAutograd, TORCH_FN(check_unwrapped));
  m.impl(kName, c10::DispatchKey::FuncTorchBatched, TORCH_FN(check_batched));
  // No mode or tracer sees it. Excluding their keys would not do, as a transform restores them.
  using c10::DispatchKey;
  for (const DispatchKey key :
       {DispatchKey::Autograd, DispatchKey::Python, DispatchKey::PythonTLSSnapshot,
        DispatchKey::PythonDispatcher, DispatchKey::PreDispatch}) {
    m.impl(kName, key, torch::CppFunction::makeFallthrough());
  }
}

TORCH_LIBRARY_FRAGMENT(aten, m) {
  keep_whole<check_along_dim<>, ops::take_along_dim>(m);
  keep_whole<check_along_dim<Tensor>, ops::take_along_dim_out>(m);
  keep_whole<check_classes, ops::one_hot>(m);
}

}  // namespace surefoot::registration
