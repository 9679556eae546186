#include "backend/lowering/subscripts.h"

#include <ATen/ExpandUtils.h>
#include <ATen/TensorGeometry.h>
#include <ATen/TensorUtils.h>
#include <c10/util/strides.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

#include "backend/lowering/mask.h"

namespace surefoot::backend {
namespace {

// One tensor among the subscripts, and the table's dimensions [first, last) that it takes.
struct Subscript {
  Index index;
  int64_t first;
  int64_t last;
  bool is_mask;
};

using Subscripts = c10::SmallVector<Subscript, kUsualLists>;

// Empty if they are malformed.
Subscripts place(const Tensor& table, const Indices& indices) {
  Subscripts placed;
  int64_t dim = 0;
  for (const Index& index : indices) {
    const bool is_mask =
        index.defined() && (index.scalar_type() == at::kBool || index.scalar_type() == at::kByte);
    const int64_t first = dim;
    dim += is_mask ? index.dim() : 1;
    if (dim > table.dim()) return {};
    if (!index.defined() || dim == first) continue;
    if (is_mask ? index.sizes() != table.sizes().slice(first, index.dim())
                : !is_integer_index(index)) {
      return {};
    }
    placed.push_back({index, first, dim, is_mask});
  }
  return placed;
}

std::optional<c10::DimVector> broadcast_shape(const Subscripts& subscripts) {
  c10::DimVector shape;
  for (const Subscript& subscript : subscripts) {
    const at::IntArrayRef sizes = subscript.index.sizes();
    if (sizes.size() > shape.size()) shape.insert(shape.begin(), sizes.size() - shape.size(), 1);
    for (size_t d = 0; d < sizes.size(); ++d) {
      int64_t& size = shape[shape.size() - sizes.size() + d];
      if (size == 1) size = sizes[d];
      if (sizes[d] != 1 && sizes[d] != size) return std::nullopt;
    }
  }
  return shape;
}

bool are_adjacent(const Subscripts& subscripts) {
  return std::ranges::adjacent_find(subscripts, [](const Subscript& a, const Subscript& b) {
           return a.last != b.first;
         }) == subscripts.end();
}

// Stricter than is_contiguous, which overlooks the strides of dimensions of size 1.
bool is_row_major(const Tensor& tensor) {
  const at::IntArrayRef sizes = tensor.sizes();
  const at::IntArrayRef strides = tensor.strides();
  int64_t expected = 1;
  for (size_t d = sizes.size(); d-- > 0; expected *= std::max<int64_t>(sizes[d], 1)) {
    if (strides[d] != expected) return false;
  }
  return true;
}

using StrideLists = c10::SmallVector<c10::DimVector, 3>;

// The strides that stock's indices have along the selection's axes when its kernel gets them:
// broadcast, widened to int64, reshaped, and made contiguous unless they all agree. Those along
// axes of size 1 address nothing, but they still sway the order of the others.
StrideLists stock_index_strides(const Selection& selection) {
  const int64_t end_axis = selection.lists.front().end_axis;
  int64_t rank = 0;
  for (const Selection::List& list : selection.lists) rank = std::max(rank, list.index.dim());
  const at::IntArrayRef shape = at::IntArrayRef(selection.sizes).slice(end_axis - rank, rank);
  std::vector<int64_t> reshaped(selection.rank(), 1);
  std::ranges::copy(shape, reshaped.begin() + end_axis - rank);

  StrideLists all;
  c10::SmallVector<bool, 2> is_contiguous;
  for (const Selection::List& list : selection.lists) {
    const Tensor index = list.index.expand(shape);
    const bool is_repacked =
        !list.trusted && index.scalar_type() == at::kInt && !index.is_non_overlapping_and_dense();
    const std::vector<int64_t> strides =
        is_repacked ? at::infer_dense_strides(shape, index.strides()) : index.strides().vec();
    // Adding dimensions of size 1 is always a view.
    const auto viewed = at::detail::computeStride(shape, strides, at::IntArrayRef(reshaped));
    TORCH_INTERNAL_ASSERT(viewed.has_value());
    all.emplace_back(viewed->begin(), viewed->end());
    is_contiguous.push_back(at::geometry_is_contiguous(shape, strides));
  }
  const bool agree = std::ranges::adjacent_find(all, std::not_equal_to()) == all.end();
  for (size_t k = 0; k < all.size(); ++k) {
    if (!agree && !is_contiguous[k]) all[k] = c10::contiguous_strides(reshaped);
    for (int64_t d = 0; d < selection.rank(); ++d) {
      if (reshaped[d] != selection.sizes[d]) all[k][d] = 0;
    }
  }
  return all;
}

}  // namespace

std::optional<Selection> subscripted(CheckedCall& call, const Tensor& table,
                                     const Indices& indices) {
  Subscripts subscripts = place(table, indices);
  const bool only_masks = std::ranges::all_of(subscripts, &Subscript::is_mask);
  const bool is_for_stock = call.device.is_cpu() || call.prefers_stock();
  if (subscripts.empty() || (is_for_stock && only_masks)) return std::nullopt;
  for (Subscript& subscript : subscripts) {
    if (!subscript.is_mask) continue;
    if (subscript.index.scalar_type() == at::kByte && !call.device.is_cpu()) {
      TORCH_WARN("indexing with dtype torch.uint8 is now deprecated, please use a dtype ",
                 "torch.bool instead.");
    }
    subscript.index = true_positions(call, table, subscript.index);
  }
  const std::optional<c10::DimVector> shape = broadcast_shape(subscripts);
  if (!shape) return std::nullopt;

  // The indexed axes stand where the subscripts do, or in front if a `:` comes between them.
  Selection selection{.table = table, .distinct = only_masks};
  int64_t kept = are_adjacent(subscripts) ? subscripts.front().first : 0;
  selection.keep(0, kept);
  selection.add_indexed_axes(*shape);
  const int64_t end_axis = selection.rank();
  for (auto& [index, first, last, is_mask] : subscripts) {
    selection.keep(kept, first);
    kept = last;
    if (is_mask) {
      add_positions(call, selection, first, last, std::move(index), end_axis);
    } else {
      const Bounds bounds{first, table.size(first), Negatives::kWrap};
      selection.lists.push_back({std::move(index), bounds, table.stride(first), end_axis});
    }
  }
  selection.keep(kept, table.dim());
  return selection;
}

std::optional<Selection> where_masked(const Tensor& table, const Indices& indices) {
  const Subscripts subscripts = place(table, indices);
  if (subscripts.size() != 1 || !subscripts.front().is_mask) return std::nullopt;
  const Subscript& mask = subscripts.front();
  if (mask.index.scalar_type() != at::kBool) return std::nullopt;
  Selection selection = whole(table);
  selection.lists.push_back({mask.index, {.size = 1}, 0, mask.last, /*trusted=*/true});
  return selection;
}

// Stock lays the result out as TensorIterator would: of two axes, the inner is the one that the
// table steps less along, or failing that the indices. Axes that neither can rank keep their order.
c10::DimVector result_strides(const Selection& selection) {
  const auto is_plain = [](const Selection::List& list) { return is_row_major(list.index); };
  if (is_row_major(selection.table) && std::ranges::all_of(selection.lists, is_plain)) return {};

  StrideLists guides = stock_index_strides(selection);
  guides.insert(guides.begin(), selection.table_strides);

  // Whether `inner` should move outside `outer`: positive if so, negative if not, 0 if unknown.
  const auto compare = [&](int64_t inner, int64_t outer) {
    for (const c10::DimVector& strides : guides) {
      if (strides[inner] == 0 || strides[outer] == 0) continue;
      if (strides[inner] != strides[outer]) return strides[inner] > strides[outer] ? 1 : -1;
      if (selection.sizes[inner] > selection.sizes[outer]) return 1;
    }
    return 0;
  };
  c10::DimVector order(selection.rank());  // innermost first
  std::iota(order.rbegin(), order.rend(), 0);
  for (int64_t i = 1; i < selection.rank(); ++i) {
    for (int64_t moving = i, j = i - 1; j >= 0; --j) {
      const int comparison = compare(order[j], order[moving]);
      if (comparison < 0) break;
      if (comparison > 0) std::swap(order[j], order[std::exchange(moving, j)]);
    }
  }

  c10::DimVector strides(selection.rank());
  int64_t stride = 1;
  for (const int64_t axis : order) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(selection.sizes[axis], 1);
  }
  return strides;
}

}  // namespace surefoot::backend
