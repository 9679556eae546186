// Fault slots, and the memory behind them.
#pragma once

#include <c10/core/Device.h>
#include <c10/cuda/CUDAMacros.h>
#include <cuda_runtime_api.h>

#include <array>
#include <atomic>
#include <deque>
#include <mutex>
#include <vector>

#include "backend/faults/delivery/owner.h"
#include "backend/faults/message/fault.h"
#include "kernels/faults/slot.h"

namespace surefoot::backend {

// A call that met a bad index, copied out of its slot.
struct FailedCheck {
  Owner owner;
  CallInfo call;
  kernels::FaultReport report;
  uint64_t serial;  // ascends with each deferred call and each replay of the process
  bool is_replay;
};

// A slot, and what the host knows about it.
struct SlotRecord {
  kernels::FaultSlot slot;
  cudaEvent_t finished;  // recorded behind a deferred call's kernels
  c10::DeviceIndex device;

  // The call that holds the slot.
  CallInfo call;
  Owner owner;
  uint64_t serial = 0;

  bool is_raised() const {
    return std::atomic_ref(slot.report->raised).load(std::memory_order_acquire) != 0;
  }

  void lower() const { std::atomic_ref(slot.report->raised).store(0); }
};

bool has_happened(cudaEvent_t event);

// Every device's slots, and the process flag that they share. Their memory is never freed.
// Thread-safe, and usable while a stream is being captured.
//
// Each device has a lock of its own. An allocation can wait for a collective on its device, which
// in turn may wait for a thread that needs a slot on another.
class SlotPool {
 public:
  // Calls `on_first_use` once, when CUDA is up.
  explicit SlotPool(void (*on_first_use)()) : on_first_use_(on_first_use) {}

  bool is_in_use() const { return process_flag_.load(std::memory_order_acquire) != nullptr; }

  bool is_process_flag_set() const {
    uint32_t* process_flag = process_flag_.load(std::memory_order_acquire);
    return process_flag != nullptr &&
           std::atomic_ref(*process_flag).load(std::memory_order_relaxed) != 0;
  }

  void set_process_flag(bool on) { std::atomic_ref(*process_flag_.load()).store(on ? 1 : 0); }

  // Throws c10::OutOfMemoryError if the device is full, even without PyTorch's cache.
  std::vector<SlotRecord*> take(c10::DeviceIndex device, size_t count);

  // For a slot that is clear, and that no kernel still uses.
  void give_back(SlotRecord& record);

  // Clears a slot that has reported. No kernel may still be using it.
  void reset(SlotRecord& record);

  // The same for a slot in a graph, which may be replaying. The graph clears `failed` itself.
  void reset_captured(SlotRecord& record);

 private:
  struct DeviceSlots {
    std::mutex mutex;
    cudaStream_t side_stream = nullptr;  // never captured, and never behind the user's work
    std::deque<SlotRecord> records;
    std::vector<SlotRecord*> unused;
  };

  void grow(c10::DeviceIndex device);
  uint32_t* shared_process_flag();
  void zero(c10::DeviceIndex device, void* memory, size_t bytes);

  void (*on_first_use_)();
  std::atomic<uint32_t*> process_flag_{nullptr};
  std::array<DeviceSlots, C10_COMPILE_TIME_MAX_GPUS> devices_;
};

}  // namespace surefoot::backend
