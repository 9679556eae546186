// One thread's spare slots, and the deferred calls that it has launched.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <vector>

#include "backend/faults/delivery/slot_pool.h"

namespace surefoot::backend {

// For each device, the events to wait for, oldest first. A null one stands for the whole device.
using Waits = std::map<c10::DeviceIndex, std::vector<cudaEvent_t>>;

// Other threads take the lock only to collect failures, so checked calls do not contend.
// Nothing under it allocates from CUDA, waits for the user's work, or takes the GIL.
class ThreadChecks {
 public:
  explicit ThreadChecks(SlotPool& pool) : pool_(pool) {}

  SlotRecord& take_slot(c10::DeviceIndex device);

  // For a call that has finished.
  void release(SlotRecord& record);

  // For a call whose `finished` event has been recorded.
  void add_pending(SlotRecord& record);

  bool has_report(const OwnerFilter& is_due);
  void list_waits(const OwnerFilter& is_due, Waits& waits);

  // Recycles the slots of the calls that are due and have finished on `device`, the current one,
  // and appends their failures.
  void collect(const OwnerFilter& is_due, c10::DeviceIndex device,
               std::vector<FailedCheck>& failures);

  // Takes the reports that have arrived, with no call to CUDA. Their slots are lost.
  void salvage(const OwnerFilter& is_due, std::vector<FailedCheck>& failures);

  // This outlives its thread, with any calls that are pending, and passes to a new one.
  std::atomic<bool> is_held{true};
  std::atomic<uint64_t> holder{0};  // unknown for the autograd engine's threads

 private:
  void recycle(SlotRecord& record);
  void recycle_passed();

  SlotPool& pool_;
  std::mutex mutex_;
  std::map<c10::DeviceIndex, std::vector<SlotRecord*>> spare_;
  std::vector<SlotRecord*> pending_;
};

}  // namespace surefoot::backend
