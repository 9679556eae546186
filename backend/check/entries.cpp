#include "backend/check/entries.h"

#include <algorithm>

namespace surefoot::backend {
namespace {

struct Extent {
  int64_t size;
  int64_t stride;
};

using Extents = c10::SmallVector<Extent, kernels::kMaxIndexRank>;

// Adds an inner dimension, as part of the last one if that keeps the order of the entries.
void append(Extents& extents, Extent extent) {
  if (extent.size == 1) return;
  if (!extents.empty() && extents.back().stride == extent.size * extent.stride) {
    extents.back() = {extents.back().size * extent.size, extent.stride};
  } else {
    extents.push_back(extent);
  }
}

Extents distinct_extents(const at::Tensor& tensor) {
  if (tensor.is_contiguous() || tensor.numel() == 0) return {{tensor.numel(), 1}};
  Extents extents;
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    if (tensor.stride(d) != 0) append(extents, {tensor.size(d), tensor.stride(d)});
  }
  return extents;
}

kernels::EntryLayout layout_of(const Extents& extents) {
  if (extents.empty()) return {.entries = 1, .strides = {1}};
  TORCH_INTERNAL_ASSERT(extents.size() <= kernels::kMaxIndexRank);
  kernels::EntryLayout layout{.rank = static_cast<int>(extents.size()), .entries = 1};
  for (int d = 0; d < layout.rank; ++d) {
    if (d > 0) layout.sizes[d] = kernels::FastDivisor(extents[d].size);
    layout.strides[d] = extents[d].stride;
    layout.entries *= extents[d].size;
  }
  return layout;
}

}  // namespace

at::Tensor describable(const at::Tensor& tensor) {
  if (tensor.is_contiguous()) return tensor;
  const Extents extents = distinct_extents(tensor);
  int64_t entries = 1;
  for (const Extent& extent : extents) entries *= extent.size;
  const bool fits = extents.size() <= 1 || (extents.size() <= kernels::kMaxIndexRank &&
                                            entries <= kernels::kMaxNarrowOffset);
  return fits ? tensor : tensor.contiguous();
}

kernels::EntryLayout distinct_entries(const at::Tensor& tensor) {
  return layout_of(distinct_extents(tensor));
}

at::Tensor describable_in_any_order(const at::Tensor& tensor) {
  const bool fits =
      tensor.dim() <= kernels::kMaxIndexRank && tensor.numel() <= kernels::kMaxNarrowOffset;
  return fits ? tensor : tensor.contiguous();
}

kernels::EntryLayout entries_in_order_of(const at::Tensor& tensor, const at::Tensor& model) {
  Extents extents;
  for (const int64_t d : memory_order(model)) append(extents, {tensor.size(d), tensor.stride(d)});
  return layout_of(extents);
}

c10::DimVector memory_order(const at::Tensor& tensor) {
  c10::DimVector order;
  for (int64_t d = 0; d < tensor.dim(); ++d) {
    if (tensor.stride(d) != 0) order.push_back(d);
  }
  std::ranges::sort(order, {}, [&](int64_t d) { return std::pair(-tensor.stride(d), d); });
  return order;
}

}  // namespace surefoot::backend
