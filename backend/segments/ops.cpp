#include "backend/segments/ops.h"

#include <ATen/OpMathType.h>

#include "backend/check/device_mix.h"
#include "backend/check/gates.h"
#include "backend/segments/devices.h"

namespace surefoot::backend {
namespace {

// Rows, entries and segments are numbered in 32 bits, with room for a loop's last step.
constexpr int64_t kMaxCount = int64_t{1} << 30;

Op mean_op("surefoot::segment_mean");
Op mean_backward_op("surefoot::segment_mean_backward");
Op segment_sum_op("surefoot::segment_sum");
Op segment_sum_backward_op("surefoot::segment_sum_backward");
Op segment_max_op("surefoot::segment_max");
Op segment_max_backward_op("surefoot::segment_max_backward");
Op pool_op("surefoot::sparse_avg_pool");
Op pool_backward_op("surefoot::sparse_avg_pool_backward");
Op norm_op("surefoot::segment_instance_norm");
Op norm_backward_op("surefoot::segment_instance_norm_backward");

const SegmentDevice& device_of(const Call& call) {
  return call.device.is_cpu() ? segments_on_cpu() : segments_on_cuda();
}

void check_count(const Call& call, const char* name, int64_t count) {
  TORCH_CHECK_VALUE(count >= 0 && count <= kMaxCount, call.name(), ": ", name, " is ", count,
                    ", but must be between 0 and ", kMaxCount);
}

void check_features(const Call& call, const char* name, const Tensor& x) {
  require_storage({call.name(), name}, x);
  TORCH_CHECK_VALUE(x.dim() == 2, call.name(), ": ", name,
                    " must have shape [points, channels], but has ", x.sizes());
  TORCH_CHECK_TYPE(floating_dtype_of(x).has_value(), call.name(), ": ", name,
                   " must be float16, bfloat16, float32 or float64, but is ", x.scalar_type());
  check_count(call, "the number of rows", x.size(0));
  check_count(call, "the number of channels", x.size(1));
}

Index local_ids(const Call& call, const char* name, const Tensor& ids) {
  TORCH_CHECK_TYPE(is_integer_index(ids), call.name(), ": ", name,
                   " must be int32 or int64, but is ", ids.scalar_type());
  TORCH_CHECK_VALUE(ids.dim() == 1, call.name(), ": ", name,
                    " must have one dimension, but has shape ", ids.sizes());
  check_count(call, "the number of ids", ids.size(0));
  return localize({call.name(), name}, call.device.id(), ids);
}

// One id for each of `rows` rows. `x` is what a message says the op was applied to.
Membership by_segment(CheckedCall& call, const Tensor& x, const Tensor& segment_ids, int64_t rows,
                      int64_t segments) {
  check_count(call, "num_segments", segments);
  const Index ids = local_ids(call, "segment_ids", segment_ids);
  TORCH_CHECK_VALUE(ids.size(0) == rows, call.name(), ": x has ", rows,
                    " rows, but segment_ids has ", ids.size(0), " entries");
  IndexCheck check(x);
  Membership members{
      check.add(ids, {.size = segments, .role = Role::kSegment}), {}, segments, check.lists()};
  members.slot = arrange_check(call, check).first_kernel;
  return members;
}

// Groups the pairs by output row, or for the gradient by input row.
enum class GroupBy { kOutput, kInput };

Membership by_pair(CheckedCall& call, const Tensor& x, GroupBy by, const Tensor& in_rows,
                   int64_t num_in, const Tensor& out_rows, int64_t num_out) {
  check_count(call, "num_in", num_in);
  check_count(call, "num_out", num_out);
  std::pair ids(local_ids(call, "out_rows", out_rows),
                Bounds{.size = num_out, .role = Role::kSegment});
  std::pair rows(local_ids(call, "in_rows", in_rows), Bounds{.size = num_in});
  TORCH_CHECK_VALUE(in_rows.size(0) == out_rows.size(0), call.name(), ": in_rows has ",
                    in_rows.size(0), " entries, but out_rows has ", out_rows.size(0));
  if (by == GroupBy::kInput) std::swap(ids, rows);
  IndexCheck check(x);
  Membership members{check.add(ids.first, ids.second), check.add(rows.first, rows.second),
                     ids.second.size, check.lists()};
  members.slot = arrange_check(call, check).first_kernel;
  return members;
}

void admit_beside_x(const Call& call, const char* name, const Tensor& tensor) {
  require_device({call.name(), name}, call.device.id(), tensor);
  require_storage({call.name(), name}, tensor);
}

Tensor checked_affine(const Call& call, const char* name, const std::optional<Tensor>& given,
                      const Tensor& x) {
  if (!given.has_value() || !given->defined()) return {};
  const int64_t channels = x.size(1);
  admit_beside_x(call, name, *given);
  TORCH_CHECK_VALUE(given->sizes().equals({channels}) || given->sizes().equals({1, channels}),
                    call.name(), ": ", name, " must have shape [", channels, "] or [1, ", channels,
                    "], but has ", given->sizes());
  const at::ScalarType type = given->scalar_type();
  TORCH_CHECK_TYPE(type == x.scalar_type() || type == at::toOpMathType(x.scalar_type()),
                   call.name(), ": ", name, " is ", type, " but x is ", x.scalar_type(),
                   ". It must have x's dtype, or be float32 for a half type");
  return *given;
}

// A tensor that a forward function returned, as kernels will read it.
void check_saved(const Call& call, const char* name, const Tensor& saved, at::IntArrayRef sizes,
                 at::ScalarType dtype) {
  admit_beside_x(call, name, saved);
  TORCH_CHECK_VALUE(saved.sizes() == sizes && saved.scalar_type() == dtype &&
                        saved.is_contiguous() &&
                        kernels::word_bytes_of(bytes_of(saved)) == kernels::kMaxWordBytes,
                    call.name(), ": ", name, " must be the contiguous, aligned ", dtype, sizes,
                    " of the forward pass, but is ", saved.scalar_type(), saved.sizes());
}

std::tuple<Tensor, Tensor> mean_of(CheckedCall& call, const Membership& members, const Tensor& x) {
  Tensor result = call.device.allocate({members.segments, x.size(1)}, x.scalar_type());
  Tensor starts = call.device.allocate({members.segments + 1}, at::kInt);
  device_of(call).mean(call, members, x, result, starts);
  call.finish();
  return {std::move(result), std::move(starts)};
}

at::ScalarType winners_type(const Tensor& x) {
  return x.scalar_type() == at::kDouble ? at::kLong : at::kInt;
}

// A gradient that gives each row something of its segment's. `map` reads `saved`.
Tensor gradient_by_row(CheckedCall& call, decltype(&SegmentDevice::gather_gradient) map,
                       const Tensor& grad, const Tensor& segment_ids, const Tensor& saved) {
  const Membership members = by_segment(call, grad, segment_ids, segment_ids.numel(), grad.size(0));
  Tensor result = call.device.allocate({segment_ids.numel(), grad.size(1)}, grad.scalar_type());
  (device_of(call).*map)(call, members, grad, saved, result);
  call.finish();
  return result;
}

}  // namespace

std::tuple<Tensor, Tensor> segment_mean(const Tensor& x, const Tensor& segment_ids,
                                        int64_t num_segments) {
  CheckedCall call(mean_op, Form::kFunctional, x.device());
  check_features(call, "x", x);
  return mean_of(call, by_segment(call, x, segment_ids, x.size(0), num_segments), x);
}

Tensor segment_mean_backward(const Tensor& grad, const Tensor& segment_ids, const Tensor& starts) {
  CheckedCall call(mean_backward_op, Form::kFunctional, grad.device());
  check_features(call, "grad", grad);
  check_saved(call, "starts", starts, {grad.size(0) + 1}, at::kInt);
  return gradient_by_row(call, &SegmentDevice::gather_gradient, grad, segment_ids, starts);
}

Tensor segment_sum(const Tensor& x, const Tensor& segment_ids, int64_t num_segments) {
  CheckedCall call(segment_sum_op, Form::kFunctional, x.device());
  check_features(call, "x", x);
  const Membership members = by_segment(call, x, segment_ids, x.size(0), num_segments);
  Tensor result = call.device.allocate({num_segments, x.size(1)}, x.scalar_type());
  device_of(call).sum(call, members, x, result);
  call.finish();
  return result;
}

Tensor segment_sum_backward(const Tensor& grad, const Tensor& segment_ids) {
  CheckedCall call(segment_sum_backward_op, Form::kFunctional, grad.device());
  check_features(call, "grad", grad);
  return gradient_by_row(call, &SegmentDevice::gather_gradient, grad, segment_ids, {});
}

std::tuple<Tensor, Tensor> segment_max(const Tensor& x, const Tensor& segment_ids,
                                       int64_t num_segments) {
  CheckedCall call(segment_max_op, Form::kFunctional, x.device());
  check_features(call, "x", x);
  const Membership members = by_segment(call, x, segment_ids, x.size(0), num_segments);
  Tensor result = call.device.allocate({num_segments, x.size(1)}, x.scalar_type());
  Tensor winners = call.device.allocate(result.sizes(), winners_type(x));
  device_of(call).max(call, members, x, result, winners);
  call.finish();
  return {std::move(result), std::move(winners)};
}

Tensor segment_max_backward(const Tensor& grad, const Tensor& segment_ids, const Tensor& winners) {
  CheckedCall call(segment_max_backward_op, Form::kFunctional, grad.device());
  check_features(call, "grad", grad);
  check_saved(call, "winners", winners, grad.sizes(), winners_type(grad));
  return gradient_by_row(call, &SegmentDevice::max_gradient, grad, segment_ids, winners);
}

std::tuple<Tensor, Tensor> sparse_avg_pool(const Tensor& x, const Tensor& in_rows,
                                           const Tensor& out_rows, int64_t num_out) {
  CheckedCall call(pool_op, Form::kFunctional, x.device());
  check_features(call, "x", x);
  return mean_of(call, by_pair(call, x, GroupBy::kOutput, in_rows, x.size(0), out_rows, num_out),
                 x);
}

Tensor sparse_avg_pool_backward(const Tensor& grad, const Tensor& in_rows, const Tensor& out_rows,
                                const Tensor& starts, int64_t num_in) {
  CheckedCall call(pool_backward_op, Form::kFunctional, grad.device());
  check_features(call, "grad", grad);
  check_saved(call, "starts", starts, {grad.size(0) + 1}, at::kInt);
  const Membership members =
      by_pair(call, grad, GroupBy::kInput, in_rows, num_in, out_rows, grad.size(0));
  Tensor result = call.device.allocate({num_in, grad.size(1)}, grad.scalar_type());
  device_of(call).scatter_mean_gradient(call, members, grad, starts, result);
  call.finish();
  return result;
}

std::tuple<Tensor, Tensor, Tensor> segment_instance_norm(const Tensor& x, const Tensor& segment_ids,
                                                         int64_t num_segments,
                                                         const std::optional<Tensor>& weight,
                                                         const std::optional<Tensor>& bias,
                                                         double eps) {
  CheckedCall call(norm_op, Form::kFunctional, x.device());
  check_features(call, "x", x);
  TORCH_CHECK_VALUE(eps >= 0, call.name(), ": eps is ", eps, ", but must be 0 or more");
  NormTensors norm{x, checked_affine(call, "weight", weight, x)};
  const Tensor shift = checked_affine(call, "bias", bias, x);
  const Membership members = by_segment(call, x, segment_ids, x.size(0), num_segments);

  norm.mean = call.device.allocate({num_segments, x.size(1)}, at::toOpMathType(x.scalar_type()));
  norm.rstd = call.device.allocate(norm.mean.sizes(), norm.mean.scalar_type());
  Tensor result = call.device.allocate(x.sizes(), x.scalar_type());
  device_of(call).normalize(call, members, norm, shift, eps, result);
  call.finish();
  return {std::move(result), std::move(norm.mean), std::move(norm.rstd)};
}

std::tuple<Tensor, Tensor> segment_instance_norm_backward(const Tensor& grad, const Tensor& x,
                                                          const Tensor& segment_ids,
                                                          const Tensor& mean, const Tensor& rstd,
                                                          const std::optional<Tensor>& weight) {
  CheckedCall call(norm_backward_op, Form::kFunctional, x.device());
  check_features(call, "x", x);
  admit_beside_x(call, "grad", grad);
  TORCH_CHECK_VALUE(grad.sizes() == x.sizes() && grad.scalar_type() == x.scalar_type(), call.name(),
                    ": grad is ", grad.scalar_type(), grad.sizes(), " but x is ", x.scalar_type(),
                    x.sizes());
  const at::ScalarType wide = at::toOpMathType(x.scalar_type());
  check_saved(call, "mean", mean, {mean.size(0), x.size(1)}, wide);
  check_saved(call, "rstd", rstd, mean.sizes(), wide);
  const NormTensors norm{x, checked_affine(call, "weight", weight, x), mean, rstd};
  const Membership members = by_segment(call, x, segment_ids, x.size(0), mean.size(0));

  Tensor grad_x = call.device.allocate(x.sizes(), x.scalar_type());
  Tensor grad_affine = call.device.allocate({2, x.size(1)}, wide);
  device_of(call).normalize_gradient(call, members, norm, grad, grad_x, grad_affine);
  call.finish();
  return {std::move(grad_x), std::move(grad_affine)};
}

}  // namespace surefoot::backend
