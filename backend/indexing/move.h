// Runs the indexed move.
#pragma once

#include <optional>

#include "backend/constant.h"
#include "backend/indexing/access.h"
#include "kernels/indexing/move_plan.h"

namespace surefoot::backend {

// Copies the selected elements to `output`. A bad index yields NaN, or 0 for integers.
void read(Call& call, const Selection& selection, const Dense& output);

// A write of `values`, which may be a constant, to the selected elements. Planned at once and
// launched later, so that a call can still turn to stock before it has changed anything.
class Store {
 public:
  Store(Call& call, const Selection& selection, const Dense& values);

  bool is_planned() const { return plan_.has_value(); }
  Access& access() { return access_; }
  void launch(const Guarded& guarded);

 private:
  Call& call_;
  Access access_;
  std::optional<kernels::MovePlan> plan_;
};

// Sets every element of `target` to `values`, if `guarded` lets it.
void assign(Call& call, const Tensor& target, const Tensor& values, const Guarded& guarded = {});

// As Tensor::contiguous, but on our kernel.
Tensor contiguous(Call& call, const Tensor& tensor);

}  // namespace surefoot::backend
