// The checked copy: how a kernel that cannot be gated is kept from bad values.
//
// One launch tests an argument against its rule. If the call waits for that, stock then gets the
// argument itself. If not, the same launch writes a copy with stand-ins in the bad places, which
// takes the argument's place. A copy keeps the order of the dimensions in memory, on which a seed's
// samples depend.
//
// An argument of a type that its rule is not about passes, for stock to refuse. So does one that is
// undefined, or on another device than the call's.
#pragma once

#include "backend/check/checked_call.h"
#include "kernels/preconditions/check_plan.h"

namespace surefoot::backend {

namespace plans = kernels::preconditions;

// A rule for the kernels, with its words.
template <class Test>
struct Rule {
  const Wording* wording;
  Test test;
  int64_t size = 0;  // for the wording
};

using ElementRule = Rule<plans::ElementRule>;
using RowRule = Rule<plans::RowRule>;  // along the last dimension

void check(CheckedCall& call, Tensor& values, const ElementRule& rule,
           const plans::RuledColumns& columns = {});
void check(CheckedCall& call, Tensor& values, const RowRule& rule);

// The copy goes to `index.argument`. If there is none, the call waits.
void check(CheckedCall& call, const Index& index, const Bounds& bounds,
           const plans::RuledColumns& columns = {});

// Row `d` of `index` points into dimension `d` of the call's subject.
void check_coordinates(CheckedCall& call, Tensor& index);

// As for an index, but the copy is contiguous, and is made even if the call waits.
Tensor checked_copy_of(CheckedCall& call, const Index& index, const Bounds& bounds);

// The rest is for a kernel of ours that tests rules as it goes.

struct RuledValues {
  const Tensor& values;
  const ElementRule& rule;
};

// Adds them to the call's slot, in their order.
kernels::FaultSlot open_for(CheckedCall& call, std::initializer_list<RuledValues> lists,
                            std::string_view assertion = {});

// `slot`, with a report pass if there are too many `entries` for one warp.
plans::ValueSlot sized_for(CheckedCall& call, kernels::FaultSlot slot, int64_t entries);

// `source` as a kernel reads it, in the order of `model`.
plans::Elements elements_of(const Tensor& source, const plans::ElementRule& test,
                            const Tensor& model);

}  // namespace surefoot::backend
