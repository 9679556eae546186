// One thread's part of the ledger: its spare slots, and the deferred calls that it has launched.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "backend/faults/slot_pool.h"

namespace surefoot::backend {

// A guilty call, copied out of its slot.
struct Finding {
  uint64_t thread;
  Suspect suspect;
  kernels::FaultReport report;
  uint64_t serial;  // 0 for a replay
};

// Other threads take a book's lock only to collect verdicts, so checked calls do not contend.
// Nothing under it waits for the user's work, or takes the GIL.
class Book {
 public:
  using Filter = std::function<bool(const Slot&)>;

  explicit Book(SlotPool& pool) : pool_(pool) {}

  Slot& take_slot(c10::DeviceIndex device);

  // For a call that has finished.
  void give_back(Slot& slot);

  // For a call whose `finished` event has been recorded.
  void post(Slot& slot);

  bool any_of(const Filter& filter);

  // The events of the calls that are due, oldest first.
  std::vector<cudaEvent_t> events_of(const Filter& is_due);

  // Closes the calls that are due and have finished, and appends the guilty ones.
  void close(const Filter& is_due, std::vector<Finding>& findings);

  // A book outlives its thread, with any calls that are pending, and passes to a new one.
  std::atomic<bool> is_held{true};
  std::atomic<uint64_t> holder{0};  // unknown for the autograd engine's threads

 private:
  void shelve(Slot& slot);
  void retire_innocent();

  SlotPool& pool_;
  std::mutex mutex_;
  std::map<c10::DeviceIndex, std::vector<Slot*>> spare_;
  std::vector<Slot*> pending_;
};

}  // namespace surefoot::backend
