#include <ATen/core/Tensor.h>
#include <ATen/ops/_assert_async_ops.h>
#include <ATen/ops/binary_cross_entropy_ops.h>

#include "backend/preconditions/index_alone.h"
#include "backend/preconditions/rules.h"
#include "registration/bind.h"
#include "registration/bind_check.h"

namespace surefoot::registration {

namespace rules = backend::rules;

namespace {

at::Tensor checked_argument(const at::Tensor& argument, SchemaString name, SchemaString op,
                            const at::Tensor& first, SchemaString size_name,
                            std::optional<int64_t> size, SchemaString file, int64_t line) {
  const BoundRule bound = bound_rules().at(std::string(view_of(op)));
  return backend::compiled::checked_argument(bound.rule, *bound.op, argument, view_of(name), first,
                                             view_of(size_name), size, file, line);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, BackendSelect, m) {
  bind<rules::assert_async, ops::_assert_async>(m);
  bind<rules::assert_async_with_message, ops::_assert_async_msg>(m);
  bind<rules::binary_cross_entropy, ops::binary_cross_entropy, ops::binary_cross_entropy_out>(m);

  bind_check<rules::bernoulli>(m,
                               {"aten::bernoulli", "aten::bernoulli.out", "aten::bernoulli.Tensor",
                                "aten::bernoulli_.Tensor", "aten::bernoulli.Tensor_out"});
  bind_check<rules::binary_cross_entropy_backward>(m, {"aten::binary_cross_entropy_backward"});
  bind_check<rules::binomial>(m, {"aten::binomial", "aten::binomial.out"});
  bind_check<rules::ctc_loss>(m, {"aten::_ctc_loss", "aten::_ctc_loss_backward"});
  bind_check<rules::histc>(m, {"aten::histc", "aten::histc.out"});
  bind_check<rules::jagged_to_padded>(m, {"aten::_jagged_to_padded_dense_forward"});
  bind_check<rules::lu_unpack>(m, {"aten::lu_unpack", "aten::lu_unpack.out"});
  bind_check<rules::max_unpool>(m, {"aten::max_unpool2d", "aten::max_unpool2d.out",
                                    "aten::max_unpool3d", "aten::max_unpool3d.out"});
  bind_check<rules::mode>(m, {"aten::mode", "aten::mode.values"});
  bind_check<rules::multi_margin_loss>(m, {"aten::multi_margin_loss", "aten::multi_margin_loss.out",
                                           "aten::multi_margin_loss_backward"});
  bind_check<rules::multilabel_margin_loss>(
      m, {"aten::multilabel_margin_loss_forward", "aten::multilabel_margin_loss_forward.output",
          "aten::multilabel_margin_loss_backward"});
  bind_check<rules::multinomial>(m, {"aten::multinomial", "aten::multinomial.out"});
  bind_check<rules::padded_to_jagged>(m, {"aten::_padded_dense_to_jagged_forward"});
  bind_check<rules::poisson>(m, {"aten::poisson", "aten::poisson.out"});
  bind_check<rules::repeat_interleave>(m, {"aten::repeat_interleave.Tensor"});
  bind_check<rules::segment_reduce>(m, {"aten::segment_reduce", "aten::_segment_reduce_backward"});
#if SUREFOOT_HAS_GROUPED_MM
  bind_check<rules::grouped_mm>(m, {"aten::_grouped_mm"});
#endif
}

TORCH_LIBRARY_IMPL(quantized, BackendSelect, m) {
  bind_check<rules::quantized_bag>(m, {"quantized::embedding_bag_byte_rowwise_offsets",
                                       "quantized::embedding_bag_4bit_rowwise_offsets"});
}

TORCH_LIBRARY_IMPL(torchvision, BackendSelect, m) {
  bind_check<rules::boxes>(m, {"torchvision::roi_align", "torchvision::_roi_align_backward",
                               "torchvision::roi_pool", "torchvision::_roi_pool_backward"});
}

TORCH_LIBRARY_FRAGMENT(surefoot, m) {
  m.def("check_index(Tensor index, SymInt size) -> Tensor",
        {at::Tag::pt2_compliant_tag, SUREFOOT_ANY_LAYOUT});
  m.impl("check_index", c10::DispatchKey::CPU, TORCH_FN(backend::check_index));
  m.impl("check_index", c10::DispatchKey::CUDA, TORCH_FN(backend::check_index));

  // Only compiled graphs and the package's hooks call these. The package has their fake kernels.
  m.def(
      "_check_compiled(Tensor index, str op, ScalarType dtype, SymInt[] sizes, int dim, "
      "SymInt size, bool wraps, int role, int? ignored, str file, int line) -> Tensor",
      {SUREFOOT_ANY_LAYOUT});
  m.def(
      "_check_and_copy(Tensor index, str op, ScalarType dtype, SymInt[] sizes, int dim, "
      "SymInt size, bool wraps, int role, int? ignored, str file, int line) -> Tensor",
      {SUREFOOT_ANY_LAYOUT});
  m.def(
      "_check_argument(Tensor argument, str name, str op, Tensor first, str size_name, "
      "SymInt? size, str file, int line) -> Tensor",
      {SUREFOOT_ANY_LAYOUT});
  m.def("_has_rule(str op) -> bool",
        [](SchemaString op) { return bound_rules().contains(view_of(op)); });
  m.def("_check_assertion(Tensor condition, str message, str file, int line) -> Tensor",
        {SUREFOOT_ANY_LAYOUT});
  m.def("_check_probabilities(Tensor input, Tensor target, str file, int line) -> Tensor");
}

TORCH_LIBRARY_IMPL(surefoot, CPU, m) {
  m.impl("_check_and_copy", TORCH_FN(backend::compiled::checked_copy));
}

TORCH_LIBRARY_IMPL(surefoot, CUDA, m) {
  m.impl("_check_and_copy", TORCH_FN(backend::compiled::checked_copy));
  m.impl("_check_argument", TORCH_FN(checked_argument));
  m.impl("_check_compiled", TORCH_FN(backend::compiled::check_index));
  m.impl("_check_assertion", TORCH_FN(backend::compiled::check_assertion));
  m.impl("_check_probabilities", TORCH_FN(backend::compiled::check_probabilities));
}

}  // namespace surefoot::registration

at::Tensor surefoot::check_index(const at::Tensor& index, int64_t size) {
  static const auto op = c10::Dispatcher::singleton()
                             .findSchemaOrThrow("surefoot::check_index", "")
                             .typed<at::Tensor(const at::Tensor&, c10::SymInt)>();
  return op.call(index, size);
}
