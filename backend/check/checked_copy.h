// The checked copy: how a kernel that cannot be gated is kept from bad values.
//
// One launch tests an argument against its rule. If the call waits for that, stock then gets the
// argument itself. If not, the same launch writes a copy with harmless values in the bad places,
// and stock gets the copy.
#pragma once

#include <c10/util/ScopeExit.h>

#include <span>
#include <tuple>

#include "backend/core/key.h"
#include "backend/preconditions/waiting.h"
#include "kernels/preconditions/check_plan.h"

namespace surefoot::backend::checked {

namespace plans = kernels::preconditions;

// A rule for the kernels, with its words.
template <class Test>
struct Rule {
  const Wording* wording;
  Test test;
  int64_t size = 0;  // for the wording
};

using ElementRule = Rule<plans::ElementRule>;
using RowRule = Rule<plans::RowRule>;

// While it lives, the ops that this thread calls go to stock.
[[nodiscard]] inline auto inside_stock() {
  return c10::make_scope_exit(
      [outer = std::exchange(is_inside_stock, true)] { is_inside_stock = outer; });
}

// A new tensor without gaps, whose dimensions lie in the order of `model`'s.
Tensor dense_like(const Call& call, const Tensor& model);

// `source` as a kernel reads it, in the order of `model`.
plans::Elements elements_of(const Tensor& source, const plans::ElementRule& test,
                            const Tensor& model);

class Sanitizer {
 public:
  // `subject` is what a message says that the op was applied to.
  Sanitizer(Call& call, const Tensor& subject, Raises raises)
      : Sanitizer(call, subject.scalar_type(), subject.sizes(), raises) {}
  Sanitizer(Call& call, at::ScalarType dtype, at::IntArrayRef sizes, Raises raises)
      : call_(call), dtype_(dtype), sizes_(sizes), waits_(waits(call, raises)) {}

  // Each of these checks an argument, and returns what stock may be given in its place. A copy
  // keeps the order of the dimensions in memory, on which a seed's samples depend. A type that the
  // rule is not about passes, for stock to refuse. On the CPU, stock's kernels refuse
  // bad probabilities and rates themselves, so those pass too.

  Tensor elements(const Tensor& values, const ElementRule& rule,
                  const plans::RuledColumns& columns = {});
  Tensor indices(const Index& index, const Bounds& bounds, const plans::RuledColumns& columns = {});
  // Row `d` of `index` points into dimension `d` of the subject.
  Tensor coordinates(const Tensor& index);
  // Along the last dimension.
  Tensor rows(const Tensor& values, const RowRule& rule);

  // Two arguments of one type, in one launch.
  std::pair<Tensor, Tensor> elements(const Tensor& first, const ElementRule& first_rule,
                                     const Tensor& second, const ElementRule& second_rule);

  // As indices(), but always a new, contiguous tensor.
  Tensor copy_of_indices(const Index& index, const Bounds& bounds);

  // For a kernel of ours that tests rules as it goes: open() opens a slot for the lists added.
  void add(const Tensor& values, const ElementRule& rule);
  kernels::FaultSlot open(std::string_view assertion = {});

  // Waits for the open slot, if the call is one that waits.
  void wait_if_due();

  // Whether an argument has been replaced by a copy.
  bool has_copied() const { return has_copied_; }

  // Has stock produce the call's results from `arguments`, which are those of `Functional`.
  template <class Functional, class... Arguments>
  void run_stock(const Arguments&... arguments) {
    if (!has_copied_) return call_.leave_to_stock();
    const auto scope = inside_stock();
    call_.count_as_stock();
    deliver(Functional::redispatch(c10::DispatchKeySet(c10::DispatchKey::CUDA), arguments...));
  }

  // Sets an output. A tensor that the user holds is written only if the check has passed.
  void deliver(Tensor result, int output = 0);
  void deliver(std::tuple<Tensor, Tensor> results);

  // After a stock kernel that has waited for the device, a fault is free to see.
  void raise_if_known();

 private:
  struct Operand {
    Tensor source;
    plans::ElementRule test;
    Tensor copy;  // undefined if none is wanted
  };

  Tensor room_for_copy(const Tensor& source, const plans::ElementRule& test) const;
  kernels::FaultSlot open(const IndexCheck& check);
  void check_elements(std::span<const Operand> operands, kernels::FaultSlot slot,
                      const plans::RuledColumns& columns = {});
  IndexCheck empty_check() const;
  CallInfo take_call_info();

  Call& call_;
  at::ScalarType dtype_;
  c10::DimVector sizes_;
  bool waits_;
  bool has_copied_ = false;
  c10::SmallVector<CallInfo::List, kUsualLists> lists_;  // for the next slot
};

}  // namespace surefoot::backend::checked
