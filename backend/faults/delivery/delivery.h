// Follows checked calls from their launch until they pass or raise.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>
#include <optional>
#include <string>

#include "backend/faults/delivery/process_checks.h"

namespace surefoot::backend {

// A call's hold on a fault slot, on the current device.
class SlotLease {
 public:
  SlotLease(CallInfo&& call, cudaStream_t stream);
  SlotLease(const SlotLease&) = delete;
  SlotLease& operator=(const SlotLease&) = delete;
  ~SlotLease();

  // These two hold until the call has been waited for or deferred.
  kernels::FaultSlot slot() const { return record_->slot; }
  CallInfo& call() const { return record_->call; }

  // For a call with a gate: in a graph, clears the last replay's failure,
  // so that a fault which nobody has collected yet does not drop a good write.
  void clear_flag_on_replay() const;

  // Waits for the stream, gives the slot back, and throws if a kernel reported. Does nothing in a
  // graph capture, which cannot wait.
  void wait_and_raise();

  // Leaves the call to poll() and wait_for_checks(), unless it has been waited for.
  void defer();

 private:
  cudaStream_t stream_;
  std::shared_ptr<GraphChecks> graph_;  // that the stream is capturing, if any
  ThreadChecks& thread_checks_;
  SlotRecord* record_;
};

// Whether the mode wants a check that is made now to be waited for at its call.
bool waits_at_calls();

// Throws if one of this thread's deferred calls has already reported. Otherwise costs one load.
void poll();

// Waits for deferred calls, and throws if one has failed. Does nothing in a graph capture.
void wait_for_checks(Whose whose, const Owner& owner = Owner::of_this_call());

// For Python's exit hook: the message of the faults that nobody collected, or an empty string. If
// there is one, the process will exit with status 1.
std::string wait_at_exit();

// For the graph that the current stream is capturing, if it holds a check: an id for the next two,
// which must then surround each of its launches. In strict mode the second waits, and may throw.
std::optional<int64_t> track_capture();
void begin_replay(int64_t graph_id);
void end_replay(int64_t graph_id);

}  // namespace surefoot::backend
