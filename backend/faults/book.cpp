#include "backend/faults/book.h"

#include <c10/cuda/CUDAGraphsC10Utils.h>

#include <algorithm>

namespace surefoot::backend {
namespace {

constexpr size_t kMinSpareSlots = 32;

}  // namespace

Slot& Book::take_slot(c10::DeviceIndex device) {
  const std::lock_guard lock(mutex_);
  std::vector<Slot*>& spare = spare_[device];
  if (spare.empty()) {
    retire_innocent();
    // As many spare as are in flight, so that however deep the queue, a call pays for two queries.
    pool_.top_up(device, spare, std::max(kMinSpareSlots, pending_.size()));
  }
  Slot& slot = *spare.back();
  spare.pop_back();
  return slot;
}

void Book::give_back(Slot& slot) {
  const std::lock_guard lock(mutex_);
  shelve(slot);
}

void Book::post(Slot& slot) {
  const std::lock_guard lock(mutex_);
  pending_.push_back(&slot);
  // Another thread may have cleared the alarm before the call was there to be found.
  if (slot.is_raised()) pool_.set_alarm(true);
}

bool Book::any_of(const Filter& filter) {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(pending_, [&](const Slot* slot) { return filter(*slot); });
}

std::vector<cudaEvent_t> Book::events_of(const Filter& is_due) {
  const std::lock_guard lock(mutex_);
  std::vector<cudaEvent_t> events;
  for (const Slot* slot : pending_) {
    if (is_due(*slot)) events.push_back(slot->finished);
  }
  return events;
}

void Book::close(const Filter& is_due, std::vector<Finding>& findings) {
  const std::lock_guard lock(mutex_);
  std::erase_if(pending_, [&](Slot* slot) {
    if (!is_due(*slot) || !has_happened(slot->finished)) return false;
    if (slot->is_raised()) {
      findings.push_back({slot->thread, slot->suspect, *slot->channel.report, slot->serial});
    }
    shelve(*slot);
    return true;
  });
}

void Book::shelve(Slot& slot) {
  if (slot.is_raised()) pool_.wipe(slot);
  spare_[slot.device].push_back(&slot);
}

void Book::retire_innocent() {
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  std::erase_if(pending_, [&](Slot* slot) {
    if (!has_happened(slot->finished) || slot->is_raised()) return false;
    shelve(*slot);
    return true;
  });
}

}  // namespace surefoot::backend
