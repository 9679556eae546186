#include "backend/indexing/embedding.h"

#include "backend/indexing/grouped.h"
#include "backend/indexing/move.h"
#include "backend/indexing/ops.h"
#include "backend/indexing/output.h"
#include "backend/indexing/write.h"

namespace surefoot::backend {

void embedding(Call& call, const Tensor& weight, const Index& indices,
               const SymInt& /*padding_idx*/, bool /*scale_grad_by_freq*/, bool /*sparse*/) {
  if (weight.dim() != 2 || !is_integer_index(indices)) return call.decline();
  const Selection selection = token_rows(weight, indices);
  require_no_overlap(call);
  read(call, selection, call.set_output(0, selection.sizes, {}, weight.scalar_type()));
}

void embedding_dense_backward(Call& call, const Tensor& grad_output, const Index& indices,
                              const SymInt& num_weights, const SymInt& padding_idx,
                              bool scale_grad_by_freq) {
  if (!is_integer_index(indices) || grad_output.dim() == 0) return call.leave_to_stock();
  require_no_overlap(call);
  const at::ScalarType dtype = grad_output.scalar_type();
  const Tensor& output =
      call.set_output(0, {num_weights.expect_int(), grad_output.size(-1)}, {}, dtype);
  const Selection selection = token_rows(output, indices, padding_idx.expect_int());
  const Reduction sum{scale_grad_by_freq ? Reduce::kMean : Reduce::kSum, /*include_self=*/false};
  reduce_into(call, constant(0, dtype), selection, grad_output.reshape(selection.sizes), sum,
              Order::kFixed);
}

void embedding_renorm(Call& call, const Tensor& self, const Index& indices, double max_norm,
                      double norm_type) {
  if (self.dim() != 2 || !is_integer_index(indices)) return call.leave_to_stock();
  const Tensor& output = output_like(call, self);
  Selection selection = token_rows(output, indices);
  selection.lists.front().bounds.negatives = Negatives::kWrap;
  if (settles_without_kernels(call, selection)) {
    if (call.form() != Form::kInPlace && !call.on_cpu()) assign(call, output, self);
    return;
  }

  // Sorting brings a row's repeats together. Only the keys matter, so each row is one element.
  selection.sizes.back() = 1;
  Access access(call, selection, {}, Writes::kTable);
  const std::optional<kernels::Dtype> dtype = floating_dtype_of(self);
  auto plan =
      dtype && norm_type >= 0 ? kernels::plan_grouped(access.space(), *dtype, {}) : std::nullopt;
  if (!dtype || !plan) return check_and_leave_to_stock(call, selection);

  const kernels::FaultSlot fault = call.watch_gated(access.check());
  sort_by_target(call, *plan, fault);
  if (call.form() != Form::kInPlace) {
    assign(call, output, self,
           call.form() == Form::kOut ? Guarded{kernels::Gate::kVerdict, fault} : Guarded{});
  }
  const kernels::RunsPlan::Entries& sorted = plan->runs.entries;
  call.launch(kernels::Renorm{sorted.keys, sorted.size, matrix_of(output), output.size(1), *dtype,
                              max_norm, norm_type},
              fault);
}

}  // namespace surefoot::backend
