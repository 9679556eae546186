#include "backend/lowering/planes.h"

#include <algorithm>

namespace surefoot::backend {
namespace {

kernels::Extents spatial_sizes(const Tensor& tensor, int rank) {
  kernels::Extents sizes{1, 1, 1};
  std::copy_n(tensor.sizes().end() - rank, rank, sizes.end() - rank);
  return sizes;
}

kernels::Planes planes_of(const Tensor& tensor, int rank) {
  const auto step = [&](int64_t d) {
    return d >= 0 && tensor.sizes()[d] > 1 ? tensor.strides()[d] * tensor.element_size() : 0;
  };
  const int64_t leading = tensor.dim() - rank;
  kernels::Planes planes{const_cast<std::byte*>(bytes_of(tensor)), step(leading - 2),
                         step(leading - 1)};
  for (int i = 0; i < rank; ++i) planes.step_bytes[3 - rank + i] = step(leading + i);
  return planes;
}

}  // namespace

bool has_planes(const Call& call, const Tensor& tensor, int rank) {
  if (call.device.is_cpu() || !floating_dtype_of(tensor)) return false;
  if (tensor.dim() != rank + 1 && tensor.dim() != rank + 2) return false;
  const at::IntArrayRef sample = tensor.sizes().slice(tensor.dim() - rank - 1);
  return std::find(sample.begin(), sample.end(), 0) == sample.end();
}

kernels::PlaneOperands plane_operands(int rank, const Tensor& source, const Tensor& target,
                                      const Tensor& indices) {
  const int64_t leading = source.dim() - rank;
  mutable_bytes_of(target);  // ends any sharing
  return {.dtype = floating_dtype_of(source).value_or(kernels::Dtype{}),
          .batch = leading == 2 ? source.size(0) : 1,
          .planes = source.size(leading - 1),
          .source_sizes = spatial_sizes(source, rank),
          .target_sizes = spatial_sizes(target, rank),
          .source = planes_of(source, rank),
          .target = planes_of(target, rank),
          .indices = indices.defined() ? planes_of(indices, rank) : kernels::Planes()};
}

}  // namespace surefoot::backend
