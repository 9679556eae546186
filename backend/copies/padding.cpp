#include <ATen/MemoryOverlap.h>

#include <algorithm>

#include "backend/copies/mapped_copy.h"
#include "backend/copies/ops.h"
#include "backend/core/constant.h"
#include "backend/core/copy.h"
#include "kernels/copies/launch.h"

namespace surefoot::backend {
namespace {

using kernels::copies::Edge;

// The result of padding the last dimensions of a tensor.
struct Padded {
  c10::DimVector sizes;
  c10::DimVector leads;
};

// Empty if the pads do not fit the tensor or the edge, or leave nothing.
std::optional<Padded> padded(at::IntArrayRef sizes, at::IntArrayRef pads, Edge edge) {
  constexpr int64_t kMaxPad = int64_t{1} << 48;  // more than any memory, and safe to add
  if (pads.size() % 2 != 0 || pads.size() / 2 > sizes.size()) return {};
  Padded result;
  result.sizes.assign(sizes.begin(), sizes.end());
  result.leads.resize(sizes.size(), 0);
  for (size_t i = 0; i < pads.size() / 2; ++i) {
    const size_t d = sizes.size() - 1 - i;
    const auto [least, most] = std::minmax(pads[2 * i], pads[2 * i + 1]);
    if (least < -kMaxPad || most > kMaxPad) return {};
    if (edge == Edge::kMirror && most >= sizes[d]) return {};
    if (edge == Edge::kFill && least <= -sizes[d]) return {};  // stock crops before it pads
    result.sizes[d] += least + most;
    result.leads[d] = pads[2 * i];
    if (result.sizes[d] <= 0) return {};
  }
  return result;
}

// The same for reflection and replication, which take planes, or a batch of them.
std::optional<Padded> padded_planes(const Tensor& self, c10::SymIntArrayRef padding, Edge edge,
                                    int rank) {
  const int64_t leading = self.dim() - rank;
  const bool has_kernel = self.scalar_type() != at::kBool && self.scalar_type() != at::kComplexHalf;
  if (!is_copyable(self) || !has_common_dtype(self) || !has_kernel) return {};
  if ((leading != 1 && leading != 2) || std::ssize(padding) != int64_t{2} * rank) return {};
  return padded(self.sizes(), C10_AS_INTARRAYREF_SLOW(padding), edge);
}

// Stock's ops differ in what they say about any other out= argument.
bool is_usable_out(const Call& call, at::IntArrayRef sizes, at::ScalarType dtype) {
  const Tensor& out = call.outputs[0];
  if (call.outputs.form() != Form::kOut) return true;
  return out.scalar_type() == dtype && (out.numel() == 0 || out.sizes() == sizes) &&
         !out.is_conj() && !out.is_neg() && at::has_internal_overlap(out) != at::MemOverlap::Yes;
}

}  // namespace

void constant_pad_nd(Call& call, const Tensor& self, c10::SymIntArrayRef pad,
                     const at::Scalar& value) {
  const at::IntArrayRef pads = C10_AS_INTARRAYREF_SLOW(pad);
  // For stock a pure crop is a clone of a view, and it arrives as one.
  const bool only_crops = std::ranges::none_of(pads, [](int64_t each) { return each > 0; });
  if (!is_copyable(self) || !has_common_dtype(self) || only_crops) return call.decline();
  std::optional<Padded> shape = padded(self.sizes(), pads, Edge::kFill);
  if (!shape) return call.decline();
  if (call.prefers_stock()) return call.leave_to_stock();

  const at::ScalarType dtype = self.scalar_type();
  const Mapping mapping{Edge::kFill, std::move(shape->leads), pattern_of(constant(value, dtype))};
  const c10::DimVector strides = strides_in(self.suggest_memory_format(), shape->sizes);
  copy_mapped(call, call.outputs.set(0, shape->sizes, strides, dtype), self, mapping);
}

void pad_from_edges(Call& call, Edge edge, int rank, const Tensor& self,
                    c10::SymIntArrayRef padding) {
  std::optional<Padded> shape = padded_planes(self, padding, edge, rank);
  if (!shape || !is_usable_out(call, shape->sizes, self.scalar_type())) return call.decline();
  if (call.prefers_stock()) return call.leave_to_stock();

  const Tensor& result = call.outputs.set(0, shape->sizes, {}, self.scalar_type());
  const bool is_direct = result.is_non_overlapping_and_dense() && !may_overlap(result, self);
  const Tensor target = is_direct ? result : call.device.allocate_like(result);
  copy_mapped(call, target, self, {edge, std::move(shape->leads)});
  if (!is_direct) assign(call, result, target);
}

void pad_from_edges_backward(Call& call, Edge edge, int rank, const Tensor& grad_output,
                             const Tensor& self, c10::SymIntArrayRef padding) {
  const at::ScalarType type = self.scalar_type();
  const std::optional<Padded> shape = padded_planes(self, padding, edge, rank);
  const std::optional<kernels::Dtype> real = dtype_of(c10::toRealValueType(type));
  if (!shape || !real || !is_floating(*real) || !is_copyable(grad_output) ||
      grad_output.scalar_type() != type || grad_output.dim() != self.dim() ||
      !is_usable_out(call, self.sizes(), type)) {
    return call.decline();
  }
  const int64_t leading = self.dim() - rank;
  // Stock checks the padded sizes, and for one op the channels.
  const int64_t unchecked = leading - (edge == Edge::kClamp && rank == 3 ? 1 : 0);
  if (grad_output.sizes().slice(unchecked) != at::IntArrayRef(shape->sizes).slice(unchecked)) {
    return call.decline();
  }
  // With any other size wrong, its kernels read or write outside a tensor.
  TORCH_CHECK(grad_output.sizes() == shape->sizes, call.name(), ": grad_output has shape ",
              grad_output.sizes(), ", whose batch and channels do not match the input's shape ",
              self.sizes());
  if (call.prefers_stock()) return call.leave_to_stock();

  const Tensor& target = call.outputs.set(0, self.sizes(), {}, type);
  const Tensor source = unshared(call, grad_output);
  const int parts = self.is_complex() ? 2 : 1;  // each is folded by itself
  const auto axis = [&](int64_t d) {
    if (d < 0) return kernels::copies::FoldAxis{};
    return kernels::copies::FoldAxis{target.size(d), source.stride(d) * parts,
                                     target.stride(d) * parts, source.size(d), shape->leads[d]};
  };
  kernels::copies::Fold fold{mutable_bytes_of(target), bytes_of(source), *real, edge, rank};
  for (int a = 0; a < rank; ++a) fold.axes[a] = axis(self.dim() - 1 - a);
  fold.planes = axis(leading - 1);
  fold.batch = axis(leading - 2);
  for (int part = 0; part < parts; ++part) {
    const auto borders = plan_borders(fold, call.device.tuning());
    if (borders) call.device.launch(*borders);
    call.device.launch(plan_fold(fold, borders ? borders->max_own_taps : 0, call.device.tuning()));
    fold.target += size_of(*real);
    fold.source += size_of(*real);
  }
}

}  // namespace surefoot::backend
