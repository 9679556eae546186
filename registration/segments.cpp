// The segment ops. They are Surefoot's own, so they run whether or not the key is on.
//
// Each public op is the first result of a private one, whose other results are for its gradient.
// The Python package gives the private ops their fake kernels, derivatives and vmap rules.

#include "backend/core/arguments.h"
#include "backend/segments/ops.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

namespace surefoot::registration {
namespace {

using at::Tensor;

// Flattening may copy, with a stock kernel that takes the storage on trust.
Tensor flattened(const backend::ArgumentName& name, const Tensor& tensor, int64_t first_dim) {
  if (!at::isTensorSubclassLike(tensor)) backend::require_storage(name, tensor);
  return tensor.flatten(first_dim);
}

// The private ops take a matrix. Each element of a point is a channel.
Tensor as_matrix(const char* op, const Tensor& x) {
  TORCH_CHECK_VALUE(x.dim() != 0, op, ": x must have shape [points, ...], but has ", x.sym_sizes());
  return x.dim() == 1 ? x.unsqueeze(1) : flattened({op, "x"}, x, 1);
}

Tensor with_points_like(const Tensor& x, const Tensor& matrix) {
  if (x.dim() == 2) return matrix;
  c10::SymDimVector sizes(x.sym_sizes());
  sizes[0] = matrix.sym_size(0);
  return matrix.view_symint(sizes);
}

// A weight or a bias of x's last dimension serves each head, and one of a point's shape has an
// entry for each channel. Any other is left for the private op to judge.
std::optional<Tensor> per_channel(const char* name, const Tensor& x,
                                  const std::optional<Tensor>& affine) {
  if (!affine.has_value() || !affine->defined() || x.dim() == 2) return affine;
  if (x.dim() < 2) return affine->dim() == 0 ? affine->unsqueeze(0) : affine;
  const c10::SymIntArrayRef point = x.sym_sizes().slice(1);
  c10::SymDimVector one_point(x.sym_sizes());
  one_point[0] = 1;
  const bool is_shared = affine->dim() != 0 && affine->sym_numel() == point.back() &&
                         affine->sym_size(-1) == point.back() && affine->dim() <= x.dim();
  if (!is_shared && affine->sym_sizes() != point &&
      affine->sym_sizes() != c10::SymIntArrayRef(one_point)) {
    return affine;
  }
  return flattened({"surefoot::segment_instance_norm", name}, affine->expand_symint(one_point), 0);
}

template <class... Args>
Tensor first_result(const char* private_op, const char* op, const Tensor& x, Args&&... args) {
  torch::jit::Stack stack{as_matrix(op, x), std::forward<Args>(args)...};
  c10::Dispatcher::singleton().findSchemaOrThrow(private_op, "").callBoxed(stack);
  return with_points_like(x, stack.front().toTensor());
}

// The dispatcher passes a SymInt by value. NOLINTBEGIN(performance-unnecessary-value-param)
Tensor any_segment_mean(const Tensor& x, const Tensor& segment_ids, c10::SymInt num_segments) {
  return first_result("surefoot::_segment_mean", "surefoot::segment_mean", x, segment_ids,
                      std::move(num_segments));
}

Tensor any_segment_sum(const Tensor& x, const Tensor& segment_ids, c10::SymInt num_segments) {
  return first_result("surefoot::_segment_sum", "surefoot::segment_sum", x, segment_ids,
                      std::move(num_segments));
}

Tensor any_segment_max(const Tensor& x, const Tensor& segment_ids, c10::SymInt num_segments) {
  return first_result("surefoot::_segment_max", "surefoot::segment_max", x, segment_ids,
                      std::move(num_segments));
}

Tensor any_sparse_avg_pool(const Tensor& x, const Tensor& in_rows, const Tensor& out_rows,
                           c10::SymInt num_out) {
  return first_result("surefoot::_sparse_avg_pool", "surefoot::sparse_avg_pool", x, in_rows,
                      out_rows, std::move(num_out));
}

Tensor any_segment_instance_norm(const Tensor& x, const Tensor& segment_ids,
                                 c10::SymInt num_segments, const std::optional<Tensor>& weight,
                                 const std::optional<Tensor>& bias, double eps) {
  return first_result("surefoot::_segment_instance_norm", "surefoot::segment_instance_norm", x,
                      segment_ids, std::move(num_segments), per_channel("weight", x, weight),
                      per_channel("bias", x, bias), eps);
}
// NOLINTEND(performance-unnecessary-value-param)

// Defines the public op `name`, and the private one with the same arguments.
template <class Kernel>
void define_pair(torch::Library& library, const std::string& name, const std::string& arguments,
                 const std::string& results, Kernel kernel) {
  library.def(("_" + name + arguments + " -> " + results).c_str(), {at::Tag::pt2_compliant_tag});
  library.def((name + arguments + " -> Tensor").c_str(), {at::Tag::pt2_compliant_tag});
  library.impl(name.c_str(), c10::DispatchKey::CompositeImplicitAutograd, kernel);
  library.impl(name.c_str(), c10::DispatchKey::FuncTorchBatchedDecomposition, kernel);
}

void bind_segment_ops(torch::Library& library) {
  library.impl("_segment_mean", TORCH_FN(backend::segment_mean));
  library.impl("_segment_mean_backward", TORCH_FN(backend::segment_mean_backward));
  library.impl("_segment_sum", TORCH_FN(backend::segment_sum));
  library.impl("_segment_sum_backward", TORCH_FN(backend::segment_sum_backward));
  library.impl("_segment_max", TORCH_FN(backend::segment_max));
  library.impl("_segment_max_backward", TORCH_FN(backend::segment_max_backward));
  library.impl("_sparse_avg_pool", TORCH_FN(backend::sparse_avg_pool));
  library.impl("_sparse_avg_pool_backward", TORCH_FN(backend::sparse_avg_pool_backward));
  library.impl("_segment_instance_norm", TORCH_FN(backend::segment_instance_norm));
  library.impl("_segment_instance_norm_backward",
               TORCH_FN(backend::segment_instance_norm_backward));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(surefoot, m) {
  const std::string by_segment = "(Tensor x, Tensor segment_ids, SymInt num_segments)";
  define_pair(m, "segment_mean", by_segment, "(Tensor result, Tensor starts)",
              TORCH_FN(any_segment_mean));
  define_pair(m, "segment_sum", by_segment, "Tensor", TORCH_FN(any_segment_sum));
  define_pair(m, "segment_max", by_segment, "(Tensor result, Tensor winners)",
              TORCH_FN(any_segment_max));
  define_pair(m, "sparse_avg_pool", "(Tensor x, Tensor in_rows, Tensor out_rows, SymInt num_out)",
              "(Tensor result, Tensor starts)", TORCH_FN(any_sparse_avg_pool));
  define_pair(m, "segment_instance_norm",
              "(Tensor x, Tensor segment_ids, SymInt num_segments, Tensor? weight=None, "
              "Tensor? bias=None, float eps=1e-08)",
              "(Tensor result, Tensor mean, Tensor rstd)", TORCH_FN(any_segment_instance_norm));

  m.def("_segment_mean_backward(Tensor grad, Tensor segment_ids, Tensor starts) -> Tensor");
  m.def("_segment_sum_backward(Tensor grad, Tensor segment_ids) -> Tensor");
  m.def("_segment_max_backward(Tensor grad, Tensor segment_ids, Tensor winners) -> Tensor");
  m.def(
      "_sparse_avg_pool_backward(Tensor grad, Tensor in_rows, Tensor out_rows, Tensor starts, "
      "SymInt num_in) -> Tensor");
  m.def(
      "_segment_instance_norm_backward(Tensor grad, Tensor x, Tensor segment_ids, Tensor mean, "
      "Tensor rstd, Tensor? weight) -> (Tensor grad_x, Tensor grad_affine)");
}

TORCH_LIBRARY_IMPL(surefoot, CPU, m) { bind_segment_ops(m); }

TORCH_LIBRARY_IMPL(surefoot, CUDA, m) { bind_segment_ops(m); }

}  // namespace surefoot::registration
