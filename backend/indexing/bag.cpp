#include "backend/check/checked_copy.h"
#include "backend/core/constant.h"
#include "backend/indexing/embedding.h"
#include "backend/indexing/ops.h"
#include "backend/lowering/sort.h"
#include "backend/lowering/write.h"

namespace surefoot::backend {
namespace {

using kernels::indexing::BagMode;

bool is_index_vector(const Tensor& tensor) { return tensor.dim() == 1 && is_integer_index(tensor); }

// The bag kernels take entries for positions, so a vector must not be an expanded one.
Index spelled_out(const Index& vector) {
  return vector.dim() == 1 && vector.stride(0) == 0 ? vector.as(vector.contiguous()) : vector;
}

bool is_mode(int64_t mode) { return mode >= 0 && mode <= static_cast<int64_t>(BagMode::kMax); }

bool weights_fit(const OptionalTensor& weights, const Tensor& values, const Tensor& indices) {
  return !weights.has_value() || !weights->defined() ||
         (weights->scalar_type() == values.scalar_type() && weights->sizes() == indices.sizes());
}

// Each bag's gradient goes to the row that won each column. An empty bag has no winner.
void max_backward(CheckedCall& call, const Tensor& grad, const Tensor& winners) {
  Selection selection = along_dim(call.outputs[0], 0, Index(winners));
  selection.lists.front().bounds.ignored = kernels::kNoIndex;
  reduce_into(call, constant(0, grad.scalar_type()), selection, grad, {}, Order::kFixed);
}

}  // namespace

void embedding_bag(CheckedCall& call, const Tensor& weight, const Index& indices,
                   const Index& offsets, bool /*scale_grad_by_freq*/, int64_t mode, bool /*sparse*/,
                   const OptionalTensor& per_sample_weights, bool include_last_offset,
                   int64_t padding_idx) {
  if (weight.dim() != 2 || !is_integer_index(indices) || !is_index_vector(offsets)) {
    return call.leave_to_stock();
  }
  const Bounds tokens = token_bounds(weight.size(0), padding_idx);
  const Bounds starts{.size = indices.numel(), .role = Role::kOffset};
  const int64_t bags = offsets.numel() - (include_last_offset ? 1 : 0);
  const std::optional<kernels::Dtype> dtype = floating_dtype_of(weight);
  if (call.device.is_cpu() || call.prefers_stock() || !dtype || indices.dim() != 1 || bags < 0 ||
      weight.size(1) == 0 || !is_mode(mode) || !weights_fit(per_sample_weights, weight, indices)) {
    call.subject = Subject::of(weight);
    backend::check(call, spelled_out(indices), tokens);
    backend::check(call, spelled_out(offsets), starts);
    return call.leave_to_stock();
  }
  IndexCheck check(weight);
  check.add(spelled_out(indices), tokens);
  check.add(spelled_out(offsets), starts);

  const auto bag_mode = static_cast<BagMode>(mode);
  const at::ScalarType index_type = c10::promoteTypes(indices.scalar_type(), offsets.scalar_type());
  const c10::DimVector sizes{bags, weight.size(1)};
  call.outputs.set(0, sizes, {}, weight.scalar_type());
  const Tensor& bag_of = call.outputs.set(1, indices.sizes(), {}, index_type);
  call.outputs.set(2, offsets.sizes(), {}, index_type);
  call.outputs.set(3, bag_mode == BagMode::kMax ? sizes : c10::DimVector{0}, {}, index_type);
  std::byte* bag_of_bytes = mutable_bytes_of(bag_of);
  if (offsets.numel() == 0) return call.device.fill_bytes(bag_of_bytes, 0, bag_of.nbytes());

  const indexing::Bags operands{
      .lists = check.lists(),
      .bags = bags,
      .table = matrix_of(weight),
      .columns = weight.size(1),
      .weights = weights_of(per_sample_weights),
      .dtype = *dtype,
      .mode = bag_mode,
      .index_type =
          index_type == at::kLong ? kernels::IndexType::kInt64 : kernels::IndexType::kInt32,
      .output = mutable_bytes_of(call.outputs[0]),
      .bag_of = bag_of_bytes,
      .bag_sizes = mutable_bytes_of(call.outputs[2]),
      .max_indices = mutable_bytes_of(call.outputs[3]),
  };
  indexing::BagForward plan = plan_bag_forward(operands, call.device.tuning());
  if (plan.totals_bytes() != 0) plan.totals = call.device.scratch(plan.totals_bytes());
  call.device.launch(plan, arrange_check(call, check).first_kernel);
}

void embedding_bag_backward(CheckedCall& call, const Tensor& grad, const Index& indices,
                            const Index& offsets, const Tensor& offset2bag, const Tensor& bag_size,
                            const Tensor& maximum_indices, const SymInt& num_weights,
                            bool scale_grad_by_freq, int64_t mode, bool sparse,
                            const OptionalTensor& per_sample_weights, int64_t padding_idx) {
  if (grad.dim() != 2 || !is_integer_index(indices) || !is_index_vector(offsets)) {
    return call.leave_to_stock();
  }
  if (!sparse && offset2bag.numel() == indices.numel()) {
    return embedding_bag_dense_backward(call, grad, indices, offset2bag, bag_size, maximum_indices,
                                        num_weights, scale_grad_by_freq, mode, per_sample_weights,
                                        padding_idx);
  }
  IndexCheck check(Subject{grad.scalar_type(), {num_weights.expect_int(), grad.size(1)}});
  check.add(indices, token_bounds(num_weights.expect_int()));
  check.add(offsets, {.size = indices.numel(), .role = Role::kOffset});
  run_check_pass(call, check);
  call.decline();  // to stock's composite, whose lookups come back to Surefoot
}

void embedding_bag_dense_backward(CheckedCall& call, const Tensor& grad, const Index& indices,
                                  const Tensor& offset2bag, const Tensor& bag_size,
                                  const Tensor& maximum_indices, const SymInt& num_weights,
                                  bool scale_grad_by_freq, int64_t mode,
                                  const OptionalTensor& per_sample_weights, int64_t padding_idx) {
  if (grad.dim() != 2 || !is_integer_index(indices) || !is_mode(mode)) return call.leave_to_stock();
  const Tensor& output =
      call.outputs.set(0, {num_weights.expect_int(), grad.size(1)}, {}, grad.scalar_type());
  const Selection selection = token_rows(output, spelled_out(indices), padding_idx);
  const auto bag_mode = static_cast<BagMode>(mode);
  const std::optional<kernels::Dtype> dtype = floating_dtype_of(grad);
  const bool saved_tensors_fit =
      bag_mode == BagMode::kMax
          ? is_integer_index(maximum_indices) && maximum_indices.sizes() == grad.sizes()
          : is_index_vector(offset2bag) && offset2bag.sizes() == indices.sizes() &&
                is_index_vector(bag_size) && bag_size.numel() >= grad.size(0);
  if (call.device.is_cpu() || call.prefers_stock() || !dtype || !saved_tensors_fit ||
      !weights_fit(per_sample_weights, grad, indices)) {
    return leave_to_stock(call, selection);
  }
  if (bag_mode == BagMode::kMax) return max_backward(call, grad, maximum_indices);
  call.device.fill_bytes(mutable_bytes_of(output), 0, static_cast<int64_t>(output.nbytes()));
  if (needs_no_kernel(call, selection, Writes::kTable)) return;

  IndexCheck check(output);
  check.add(selection.lists.front().index, selection.lists.front().bounds);
  auto plan = indexing::plan_bag_backward(
      check.lists(), matrix_of(grad), matrix_of(output), grad.size(1), *dtype,
      scale_grad_by_freq ? Reduce::kMean : Reduce::kSum, call.device.tuning());
  if (!plan) return leave_to_stock(call, selection);
  const kernels::SortBuffers sorted =
      sort_keys(call, plan->keys, arrange_check(call, check, FirstWrite::kScratch).first_kernel);

  const Index bag_of = spelled_out(Index(offset2bag));
  const Index bag_sizes = spelled_out(Index(bag_size));
  indexing::SortedPassPlan& pass = plan->first_pass;
  std::byte* scales =
      call.device.scratch(int64_t{pass.entries.size} * size_of(accumulator_of(*dtype)));
  call.device.launch(indexing::BagRows{
      sorted.values, pass.entries.size, list_of(bag_of, {.size = grad.size(0)}),
      list_of(bag_sizes, {}), weights_of(per_sample_weights), *dtype, bag_mode, scales});
  pass.entries.scales = scales;
  const SortedPasses passes = prepare_passes(call, pass, sorted);
  for (const auto& each : passes) call.device.launch(each, KernelCheck{});
}

void embedding_bag_weights_backward(CheckedCall& call, const Tensor& grad, const Tensor& weight,
                                    const Index& indices, const Index& /*offsets*/,
                                    const Tensor& offset2bag, int64_t mode, int64_t padding_idx) {
  if (weight.dim() != 2 || !is_integer_index(indices)) return call.leave_to_stock();
  const Selection selection = token_rows(weight, indices, padding_idx);
  const std::optional<kernels::Dtype> dtype = floating_dtype_of(weight);
  if (call.device.is_cpu() || call.prefers_stock() || !dtype ||
      mode != static_cast<int64_t>(BagMode::kSum) || grad.dim() != 2 ||
      grad.scalar_type() != weight.scalar_type() || grad.size(1) != weight.size(1) ||
      !is_index_vector(offset2bag) || offset2bag.sizes() != indices.sizes()) {
    return leave_to_stock(call, selection);
  }
  const Tensor& output = call.outputs.set(0, indices.sizes(), {}, grad.scalar_type());
  if (output.numel() == 0) return;
  IndexCheck check(weight);
  check.add(spelled_out(indices), selection.lists.front().bounds);
  const Index bag_of = spelled_out(Index(offset2bag));
  call.device.launch(
      indexing::SampleWeightGradient{check.lists()[0], list_of(bag_of, {.size = grad.size(0)}),
                                     matrix_of(weight), matrix_of(grad), weight.size(1), *dtype,
                                     mutable_bytes_of(output)},
      arrange_check(call, check).first_kernel);
}

}  // namespace surefoot::backend
