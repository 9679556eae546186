#include "backend/indexing/embedding.h"

#include "backend/core/constant.h"
#include "backend/core/copy.h"
#include "backend/indexing/ops.h"
#include "backend/lowering/output.h"
#include "backend/lowering/read.h"
#include "backend/lowering/sort.h"
#include "backend/lowering/write.h"

namespace surefoot::backend {

void embedding(CheckedCall& call, const Tensor& weight, const Index& indices,
               const SymInt& /*padding_idx*/, bool /*scale_grad_by_freq*/, bool /*sparse*/) {
  if (weight.dim() != 2 || !is_integer_index(indices)) return call.decline();
  const Selection selection = token_rows(weight, indices);
  require_no_overlap(call);
  read(call, selection, call.outputs.set(0, selection.sizes, {}, weight.scalar_type()));
}

void embedding_dense_backward(CheckedCall& call, const Tensor& grad_output, const Index& indices,
                              const SymInt& num_weights, const SymInt& padding_idx,
                              bool scale_grad_by_freq) {
  if (!is_integer_index(indices) || grad_output.dim() == 0) return call.leave_to_stock();
  require_no_overlap(call);
  const at::ScalarType dtype = grad_output.scalar_type();
  const Tensor& output =
      call.outputs.set(0, {num_weights.expect_int(), grad_output.size(-1)}, {}, dtype);
  const Selection selection = token_rows(output, indices, padding_idx.expect_int());
  const Reduction sum{scale_grad_by_freq ? Reduce::kMean : Reduce::kSum, /*include_self=*/false};
  reduce_into(call, constant(0, dtype), selection, grad_output.reshape(selection.sizes), sum,
              Order::kFixed);
}

void embedding_renorm(CheckedCall& call, const Tensor& self, const Index& indices, double max_norm,
                      double norm_type) {
  if (self.dim() != 2 || !is_integer_index(indices)) return call.leave_to_stock();
  const Tensor& output = output_like(call, self);
  Selection selection = token_rows(output, indices);
  // Stock's CUDA kernel would write before the table.
  if (!call.prefers_stock()) selection.lists.front().bounds.negatives = Negatives::kWrap;
  if (needs_no_kernel(call, selection, Writes::kTable)) {
    const bool is_ours = call.route() == Call::Route::kSurefoot;
    if (call.outputs.form() != Form::kInPlace && is_ours) assign(call, output, self);
    return;
  }

  // Sorting brings a row's repeats together. Only the keys matter, so each row is one element.
  selection.sizes.back() = 1;
  unshare_lists(call, selection);
  LoweredSelection lowered(call, selection, {}, Writes::kTable);
  const std::optional<kernels::Dtype> dtype = floating_dtype_of(self);
  auto plan = dtype && norm_type >= 0
                  ? plan_sorted_scatter(lowered.space(), *dtype, {}, call.device.tuning())
                  : std::nullopt;
  if (!dtype || !plan) {
    selection.lists.front().bounds.negatives = Negatives::kReject;  // for the same reason
    return leave_to_stock(call, selection);
  }

  const CheckPlan check = arrange_check(call, lowered.check(), FirstWrite::kScratch);
  const kernels::SortBuffers sorted = sort_keys(call, plan->keys, check.first_kernel);
  if (call.outputs.form() != Form::kInPlace) assign(call, output, self, check.writers);
  call.device.launch(
      indexing::Renorm{sorted.keys, plan->first_pass.entries.size, matrix_of(output),
                       plan->keys.sort.no_key, output.size(1), *dtype, max_norm, norm_type},
      check.writers);
}

}  // namespace surefoot::backend
