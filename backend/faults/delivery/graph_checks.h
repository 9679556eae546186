// The checks that one CUDA graph holds, and whose replay they last served.
#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <vector>

#include "backend/faults/delivery/thread_checks.h"

namespace surefoot::backend {

struct Capture {
  cudaStream_t stream = nullptr;
  unsigned long long id = 0;
  cudaGraph_t graph = nullptr;
};

std::optional<Capture> capture_of(cudaStream_t stream);

// CUDA does not say who launches a graph, so the Python package does, for a graph that it tracks.
// Any other launch is anonymous: its faults go to the first thread that looks, and only a wait for
// the whole device is sure to find them.
//
// Nothing under the lock waits for the user's work, or takes the GIL.
class GraphChecks {
 public:
  // The capture is on the current device, and this must live until is_finished().
  GraphChecks(SlotPool& pool, const Capture& capture, c10::DeviceIndex device);

  // Whether its capture is still under way, which a wait for the whole device would break.
  bool is_being_captured(c10::DeviceIndex device);

  void add(SlotRecord& record);

  // Promises that each launch, on `device`, comes between the next two calls. Refused, with false,
  // if the checks are on another.
  bool track(c10::DeviceIndex device);

  // A slot holds one report, so this waits for another owner's replay, and sets its faults aside.
  void begin_replay(const Owner& owner, uint64_t serial);
  void end_replay();

  // These four are as in ThreadChecks.
  bool has_report(const OwnerFilter& is_due);
  void list_waits(const OwnerFilter& is_due, bool seeks_anonymous, Waits& waits);
  void collect(const OwnerFilter& is_due, c10::DeviceIndex device,
               std::vector<FailedCheck>& failures);
  void salvage(const OwnerFilter& is_due, std::vector<FailedCheck>& failures);

  // Gives the slots back once CUDA has destroyed the graph, and says whether nothing is left.
  bool is_finished();

 private:
  // One owner's replays since its faults were last collected. CUDA runs a graph's launches in
  // order.
  struct Replays {
    Owner owner;
    uint64_t serial;  // of the first
    bool is_launching;
  };

  bool is_raised() const;
  cudaEvent_t replayed() const { return records_.front()->finished; }
  void set_aside(const SlotRecord& record);
  void close_replays();
  void hand_over(const OwnerFilter& is_due, std::vector<FailedCheck>& failures);

  SlotPool& pool_;
  const c10::DeviceIndex device_;
  std::atomic<bool> is_destroyed_{false};

  std::mutex mutex_;
  std::vector<SlotRecord*> records_;
  std::optional<Capture> capture_;  // until it is known to have ended
  bool is_tracked_ = false;
  bool has_failed_ = false;  // ever, which leaves failure flags set
  std::optional<Replays> replays_;
  std::vector<FailedCheck> set_aside_;  // an anonymous launch's have no thread
};

}  // namespace surefoot::backend
