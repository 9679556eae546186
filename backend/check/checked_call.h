// The index checks of one call, which holds at most one fault slot at a time.
#pragma once

#include <c10/core/GradMode.h>

#include <memory>
#include <optional>
#include <vector>

#include "backend/check/index_check.h"
#include "backend/core/call_device.h"
#include "backend/faults/delivery/delivery.h"

namespace surefoot::backend {

class CallChecks {
 public:
  // On CUDA, throws if one of the thread's earlier, deferred calls has reported.
  CallChecks(const char* op, const CallDevice& device);
  CallChecks(const CallChecks&) = delete;
  CallChecks& operator=(const CallChecks&) = delete;
  ~CallChecks();

  // Tells whether autograd has made a node for the call, which a late fault would spoil.
  void note_input(const Tensor& input) {
    is_recorded_ = is_recorded_ || (input.requires_grad() && c10::GradMode::is_enabled());
  }

  // Checks at once the lists that are on the host, and opens the slot through which kernels report
  // on the others. The slot is a default one if there are none. It closes the previous one first.
  kernels::FaultSlot open(const IndexCheck& check);

  // open(), for a call in which later kernels have a Gate::kFailureFlag.
  kernels::FaultSlot open_gating(const IndexCheck& check);

  // The same two, for lists that are all on the device and need not be indices.
  kernels::FaultSlot open(CallInfo&& call);
  kernels::FaultSlot open_gating(CallInfo&& call);

  // open_gating(), then the check pass.
  kernels::FaultSlot run_pass(const IndexCheck& check);

  // The open slot, or a default one.
  kernels::FaultSlot slot() const;

  // For a list on the host that stock's kernel refuses if it is bad. explain_failure() checks it.
  void leave_unchecked(IndexCheck check) { unchecked_.push_back(std::move(check)); }

  // After stock's kernel has thrown: throws in its place, if a list that was left unchecked is bad.
  void explain_failure() const;

  // In either mode, waits for the open slot's kernels, and throws if one reported.
  void wait();

  // Waits now, or defers the check, as the mode says.
  void close();

 private:
  // What the report pass needs. It keeps the lists alive.
  struct LongLists {
    IndexCheck check;
    at::Tensor tallies;
  };

  void run_report_pass() const;

  const char* op_;
  const CallDevice& device_;
  bool is_recorded_ = false;
  std::optional<SlotLease> lease_;
  std::unique_ptr<LongLists> long_lists_;  // of the open slot, if it has any
  std::vector<IndexCheck> unchecked_;
};

}  // namespace surefoot::backend
