// A Selection paired with the tensor on its other side, in the kernels' terms.
#pragma once

#include "backend/check/gates.h"
#include "backend/lowering/selection.h"
#include "kernels/indexing/move_plan.h"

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

// It holds addresses, so the selection and the direct side must outlive it. Neither the indices nor
// the side that is read may share memory with the side that is written.
class LoweredSelection {
 public:
  LoweredSelection(const Call& call, const Selection& selection, const DirectOperand& direct,
                   Writes writes);

  // Whether a Surefoot kernel can take it. If not, there is nothing to plan from.
  bool is_plannable() const { return plannable_; }

  // Planners rearrange it.
  indexing::IndexedSpace& space() { return space_; }

  const IndexCheck& check() const { return check_; }

  // A write with no direct side stores `constant`. Empty if no move can take the space.
  std::optional<indexing::MovePlan> plan_move(const kernels::Pattern& constant = {});

 private:
  const kernels::Tuning& tuning_;
  Writes writes_;
  kernels::Readable source_;  // the storage that a move reads
  IndexCheck check_;
  indexing::IndexedSpace space_;
  bool plannable_;
};

// Puts each of the user's lists behind a check, for stock's kernel.
void check_for_stock(CheckedCall& call, const Selection& selection);

// The same, and stock computes the result.
void leave_to_stock(CheckedCall& call, const Selection& selection);

// Handles the calls that run none of our kernels: those on the CPU, those that the user has given
// to stock, and those with nothing selected. Returns whether this is one.
bool needs_no_kernel(CheckedCall& call, const Selection& selection, Writes writes);

}  // namespace surefoot::backend
