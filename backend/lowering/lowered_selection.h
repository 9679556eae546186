// A Selection paired with the tensor on its other side, in the kernels' terms.
#pragma once

#include "backend/check/gates.h"
#include "backend/lowering/selection.h"
#include "kernels/indexing/space.h"

namespace surefoot::backend {

namespace indexing = kernels::indexing;

// The side of an access that is not indexed: a read's output, or a write's values.
struct DirectOperand {
  DirectOperand() = default;

  // Broadcasts against the selection's axes.
  DirectOperand(const Tensor& tensor);

  // Contiguous in `shape`, but with `tensor`'s own stride between elements. `tensor` is a vector.
  static DirectOperand unflattened(const Tensor& tensor, at::IntArrayRef shape);

  // The elements that pair with a selection of these sizes.
  Tensor over(at::IntArrayRef sizes) const;

  Tensor tensor;
  c10::DimVector strides;  // for the last axes of the selection
};

enum class Writes : uint8_t { kDirect, kTable };

// Indices and values that share memory with what is written are read from copies.
class LoweredSelection {
 public:
  LoweredSelection(Call& call, const Selection& selection, const DirectOperand& direct,
                   Writes writes);

  // Whether a Surefoot kernel can take it. If not, there is nothing to plan from.
  bool is_plannable() const { return plannable_; }

  // Planners rearrange it.
  indexing::IndexedSpace& space() { return space_; }

  const IndexCheck& check() const { return check_; }

  // The storage that the space's direct side is in.
  kernels::Readable direct_storage() const { return storage_of(direct_.tensor); }

 private:
  DirectOperand direct_;
  IndexCheck check_;
  indexing::IndexedSpace space_;
  bool plannable_;
};

// Runs a check pass over each list.
void check_lists(Call& call, const Selection& selection);

// Hands a call on the CPU to a stock kernel that refuses every bad index, and changes nothing then.
// The lists are checked only if it fails.
void leave_checks_to_stock(Call& call, const Selection& selection);

// Handles the calls that run none of our kernels: those on the CPU, and those with nothing
// selected. Returns whether this is one.
bool needs_no_kernel(Call& call, const Selection& selection);

// Checks every index, and hands the call to stock if they pass.
void check_and_leave_to_stock(Call& call, const Selection& selection);

}  // namespace surefoot::backend
