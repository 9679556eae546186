#include <ATen/ops/index_add_meta.h>
#include <ATen/ops/index_copy_meta.h>
#include <ATen/ops/index_reduce_meta.h>
#include <ATen/ops/scatter_add_meta.h>
#include <ATen/ops/scatter_meta.h>
#include <ATen/ops/scatter_reduce_meta.h>

#include "backend/core/constant.h"
#include "backend/indexing/ops.h"
#include "backend/lowering/write.h"

namespace surefoot::backend {
namespace {

// The meta function has accepted the name.
Reduce reduce_named(SchemaString name) {
  if (name == "sum" || name == "add") return Reduce::kSum;
  if (name == "prod" || name == "multiply") return Reduce::kProduct;
  if (name == "mean") return Reduce::kMean;
  return name == "amin" || name == "min" ? Reduce::kMin : Reduce::kMax;
}

// As in stock, `alpha` must fit the elements' type, and for bool it only counts as true or false.
Reduction scaled_sum(const Scalar& alpha, at::ScalarType dtype) {
  if (alpha.equal(1)) return {};
  const Tensor converted = constant(alpha, dtype);
  Reduction sum{.alpha = alpha.toDouble()};
  if (c10::isIntegralType(dtype, /*includeBool=*/true)) {
    sum.integer_alpha = converted.item().toLong();
  }
  return sum;
}

}  // namespace

void index_add(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
               const Tensor& source, const Scalar& alpha) {
  call.outputs.set_by<at::meta::structured_index_add>(self, dim, index, source, alpha);
  const Selection selection = slices(call.outputs[0], dim, index);
  if (alpha.isComplex() && alpha.toComplexDouble().imag() != 0) {
    return leave_to_stock(call, selection);
  }
  reduce_into(call, self, selection, source, scaled_sum(alpha, self.scalar_type()));
}

void index_copy(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                const Tensor& source) {
  call.outputs.set_by<at::meta::structured_index_copy>(self, dim, index, source);
  overwrite(call, self, slices(call.outputs[0], dim, index), source);
}

void index_reduce(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                  const Tensor& source, SchemaString reduce, bool include_self) {
  call.outputs.set_by<at::meta::structured_index_reduce>(self, dim, index, source, reduce,
                                                         include_self);
  reduce_into(call, self, slices(call.outputs[0], dim, index), source,
              {reduce_named(reduce), include_self});
}

void scatter(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
             const Tensor& src) {
  call.outputs.set_by<at::meta::structured_scatter_src>(self, dim, index, src);
  overwrite(call, self, along_dim(call.outputs[0], dim, index), src);
}

void scatter_value(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                   const Scalar& value) {
  call.outputs.set_by<at::meta::structured_scatter_value>(self, dim, index, value);
  overwrite(call, self, along_dim(call.outputs[0], dim, index),
            constant(value, self.scalar_type()));
}

void scatter_with_op(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                     const Tensor& src, SchemaString reduce) {
  call.outputs.set_by<at::meta::structured_scatter_reduce>(self, dim, index, src, reduce);
  reduce_into(call, self, along_dim(call.outputs[0], dim, index), src, {reduce_named(reduce)});
}

void scatter_value_with_op(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                           const Scalar& value, SchemaString reduce) {
  call.outputs.set_by<at::meta::structured_scatter_value_reduce>(self, dim, index, value, reduce);
  reduce_into(call, self, along_dim(call.outputs[0], dim, index),
              constant(value, self.scalar_type()), {reduce_named(reduce)});
}

void scatter_add(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                 const Tensor& src) {
  call.outputs.set_by<at::meta::structured_scatter_add>(self, dim, index, src);
  reduce_into(call, self, along_dim(call.outputs[0], dim, index), src, {});
}

void scatter_reduce(CheckedCall& call, const Tensor& self, int64_t dim, const Index& index,
                    const Tensor& src, SchemaString reduce, bool include_self) {
  call.outputs.set_by<at::meta::structured_scatter_reduce_two>(self, dim, index, src, reduce,
                                                               include_self);
  reduce_into(call, self, along_dim(call.outputs[0], dim, index), src,
              {reduce_named(reduce), include_self});
}

}  // namespace surefoot::backend
