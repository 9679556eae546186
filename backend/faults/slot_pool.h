// The memory behind fault slots.
#pragma once

#include <c10/core/Device.h>
#include <cuda_runtime_api.h>

#include <atomic>
#include <deque>
#include <vector>

#include "kernels/common/fault.h"

namespace surefoot::backend {

struct Slot {
  kernels::FaultSlot channel;
  cudaEvent_t finished;  // recorded behind a deferred call's kernels

  bool is_raised() const {
    return std::atomic_ref(channel.report->raised).load(std::memory_order_acquire) != 0;
  }
};

// Zeroed host memory that every device reaches at the same address. Never freed.
void* allocate_mapped(size_t bytes);

// One device's slots. Nothing is ever freed, so a graph may hold a slot for good and teardown has
// nothing to do. Not thread-safe. Every function may be called while a stream is being captured.
class SlotPool {
 public:
  SlotPool(c10::DeviceIndex device, uint32_t* alarm) : device_(device), alarm_(alarm) {}

  bool is_exhausted() const { return free_.empty(); }

  // Grows the pool if it is exhausted.
  Slot* take();

  // Makes a slot innocent again. No kernel may still be using it.
  void wipe(Slot* slot);

  void give_back(Slot* slot) {
    wipe(slot);
    free_.push_back(slot);
  }

 private:
  void grow();
  void zero(void* device_memory, size_t bytes);

  c10::DeviceIndex device_;
  uint32_t* alarm_;
  cudaStream_t side_stream_ = nullptr;  // never captured, and never behind the user's work
  std::deque<Slot> slots_;
  std::vector<Slot*> free_;
};

}  // namespace surefoot::backend
