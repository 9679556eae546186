// One call of one op, as its body sees it.
#pragma once

#include <vector>

#include "backend/check/checked_call.h"
#include "backend/core/arguments.h"
#include "backend/core/call_outputs.h"
#include "backend/core/op.h"
#include "backend/faults/site/observer.h"

namespace surefoot::backend {

class Call {
 public:
  // Who produces the result.
  enum class Route : uint8_t { kSurefoot, kStock, kDeclined };

  Call(Op& op, Form form, c10::Device home, std::span<const Tensor* const> given = {})
      : device(home), outputs(device, form, given), checks(op.name, device), op_(op) {}

  const char* name() const { return op_.name; }
  Route route() const { return route_; }

  // Whether the user wants stock's kernel for this call. The body must still check its indices.
  bool prefers_stock() const {
    return groups_on_stock.load(std::memory_order_relaxed) != 0 && may_honour_choice();
  }

  // Every tensor whose elements the op reads or writes passes through here, but for indices.
  void admit(const ArgumentName& name, const Tensor& tensor) {
    require_storage(name, tensor);
    checks.note_input(tensor);
  }

  // Hands a case that Surefoot covers to stock's kernel, once the body returns. That kernel has no
  // gate, so wait for any check first. On CUDA it counts as "stock" in stats().
  void leave_to_stock() { route_ = Route::kStock; }

  // Passes on a call that is not Surefoot's business, or that stock decomposes into ops which are.
  // It counts as nothing.
  void decline() { route_ = Route::kDeclined; }

  // For a body that has set its outputs by running stock's kernels itself.
  void count_as_stock() { has_run_stock_ = true; }

  // Counts the call, and closes its check.
  void finish() {
    const bool is_trial =
        are_calls_observed.load(std::memory_order_relaxed) && note_finished(op_, *this);
    if (!device.is_cpu() && route_ != Route::kDeclined && !is_trial) {
      const bool is_stocks = route_ == Route::kStock || has_run_stock_;
      (is_stocks ? op_.stock : op_.ours).fetch_add(1, std::memory_order_relaxed);
    }
    checks.close();
  }

  // Puts the first of `safe_copies` in the argument's place, if it is a copy of that argument.
  void use_safe_copy(Index& index);
  void use_safe_copy(Indices& indices);

  struct SafeCopy {
    Tensor index;
    Tensor copy;
  };

  std::vector<SafeCopy> safe_copies;  // for stock's kernel, in the order of the arguments
  CallDevice device;
  CallOutputs outputs;
  CallChecks checks;

 private:
  bool may_honour_choice() const;

  Op& op_;
  Route route_ = Route::kSurefoot;
  bool has_run_stock_ = false;
};

}  // namespace surefoot::backend
