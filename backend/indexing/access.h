// A Selection paired with a dense tensor, in the kernels' terms, and the checking that it needs.
#pragma once

#include "backend/indexing/selection.h"
#include "kernels/indexing/space.h"

namespace surefoot::backend {

// The side of an access that is not indexed: a read's output, or a write's values.
struct Dense {
  Dense() = default;

  // Broadcasts against the selection's axes.
  Dense(const Tensor& tensor);

  // Contiguous in `shape`, but with `tensor`'s own stride between elements. `tensor` is a vector.
  static Dense unflattened(const Tensor& tensor, at::IntArrayRef shape);

  // The elements that pair with a selection of these sizes.
  Tensor over(at::IntArrayRef sizes) const;

  Tensor tensor;
  c10::DimVector strides;  // for the last axes of the selection
};

struct Guarded {
  kernels::Gate gate = kernels::Gate::kNone;
  kernels::FaultSlot fault;
};

enum class Writes : uint8_t { kDense, kTable };

// Indices and values that share memory with what is written are read from copies.
class Access {
 public:
  Access(Call& call, const Selection& selection, const Dense& dense, Writes writes);

  // Whether a Surefoot kernel can take it. If not, there is nothing to plan from.
  bool is_plannable() const { return plannable_; }

  // Planners rearrange it.
  kernels::IndexedSpace& space() { return space_; }

  const IndexCheck& check() const { return check_; }

  // The storage that the space's dense side is in.
  kernels::Readable dense_storage() const { return storage_of(dense_.tensor); }

  // Arranges the check that the call's form needs. A new tensor is checked as it is written. One
  // that the user holds is written only after every index has passed.
  Guarded guard();

 private:
  Call& call_;
  const Selection& selection_;
  Dense dense_;
  IndexCheck check_;
  kernels::IndexedSpace space_;
  bool plannable_;
};

// Runs a check pass over each list.
void check_lists(Call& call, const Selection& selection);

// Handles the calls that run none of our kernels: those on the CPU, and those with nothing
// selected. Returns whether this is one.
bool settles_without_kernels(Call& call, const Selection& selection);

// Checks every index, and hands the call to stock if they pass.
void check_and_leave_to_stock(Call& call, const Selection& selection);

}  // namespace surefoot::backend
