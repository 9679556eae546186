// Follows checked calls from their launch to their verdict.
#pragma once

#include <cuda_runtime_api.h>

#include <string>

#include "backend/faults/ledger.h"

namespace surefoot::backend {

// A call's hold on a fault slot, on the current device.
class Ticket {
 public:
  Ticket(Suspect&& suspect, cudaStream_t stream);
  Ticket(const Ticket&) = delete;
  Ticket& operator=(const Ticket&) = delete;
  ~Ticket();

  kernels::FaultSlot slot() const { return slot_->channel; }

  // For a call whose later kernels test has_failed(): in a graph, clears the last replay's verdict,
  // so that a fault which nobody has collected yet does not drop a good write.
  void rearm_on_replay() const;

  // Waits for the stream, gives the slot back, and throws if a kernel reported. Does nothing in a
  // graph capture, which cannot wait.
  void raise_if_guilty();

  // Leaves the verdict to poll() and settle(), unless it has been given.
  void defer();

 private:
  cudaStream_t stream_;
  bool captured_;
  Book& book_;
  Slot* slot_;
};

bool is_capturing(cudaStream_t stream);

// Throws if one of this thread's deferred calls has already reported. Otherwise costs one load.
void poll();

// Waits for deferred calls, and throws if one is guilty. Does nothing in a graph capture.
void settle(Whose whose);

// For Python's exit hook: the message of the faults that nobody collected, or an empty string. If
// there is one, the process will exit with status 1.
std::string settle_at_exit();

}  // namespace surefoot::backend
