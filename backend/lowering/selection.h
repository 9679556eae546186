// Which elements of a tensor an op addresses. Ops differ mostly in how they build one of these.
#pragma once

#include <c10/util/DimVector.h>

#include "backend/check/checked_call.h"

namespace surefoot::backend {

// A box of points, each of which names one element of `table`.
struct Selection {
  struct List {
    Index index;
    Bounds bounds;
    int64_t step;          // elements of the table for each unit of the index
    int64_t end_axis;      // the index broadcasts against the axes that end here
    bool trusted = false;  // see IndexCheck::add
  };

  Tensor table;
  c10::DimVector sizes;
  c10::DimVector table_strides;  // 0 along the axes that stand for indexed dimensions
  c10::SmallVector<List, kUsualLists> lists;
  std::optional<List> unflattened;  // the user's list, if a kernel has made the only one from it
  bool distinct = false;            // no element is named twice

  int64_t rank() const { return static_cast<int64_t>(sizes.size()); }
  bool is_empty() const;

  // Appends the table's dimensions [first, last) as they are.
  void keep(int64_t first, int64_t last);
  void add_indexed_axes(at::IntArrayRef shape);
};

// Every element.
Selection whole(const Tensor& table);

// As in gather: the box has the index's shape, and the index replaces one coordinate.
Selection along_dim(const Tensor& table, int64_t dim, const Index& index,
                    Negatives negatives = Negatives::kReject);

// As in index_select: the index picks whole slices, and `shape` replaces their dimension.
Selection slices(const Tensor& table, const Index& index, at::IntArrayRef shape, Bounds bounds);

// slices() for an index that is a vector or a scalar.
Selection slices(const Tensor& table, int64_t dim, const Index& index,
                 Negatives negatives = Negatives::kReject);

// As in take: the index counts through the elements in row-major order.
Selection flat(CheckedCall& call, const Tensor& table, const Index& index,
               Negatives negatives = Negatives::kWrap);

// For a call that writes to a tensor of the user's: replaces each list that shares its memory by a
// copy.
void unshare_lists(Call& call, Selection& selection);

// Makes a list that counts through the table's dimensions [first, last) usable as one index. If
// their elements are not evenly spaced, that takes a kernel, which is also the list's check.
void add_flat_list(CheckedCall& call, Selection& selection, int64_t first, int64_t last,
                   Selection::List list);

}  // namespace surefoot::backend
