#include "backend/faults/delivery/thread_checks.h"

#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

namespace surefoot::backend {
namespace {

constexpr size_t kMinSpareSlots = 32;

FailedCheck failure_of(const SlotRecord& record) {
  return {record.owner, record.call, *record.slot.report, record.serial, /*is_replay=*/false};
}

// As std::erase_if, which would leave a record listed twice if `is_done` threw.
template <class IsDone>
void erase_records(std::vector<SlotRecord*>& records, IsDone is_done) {
  const auto compact = c10::make_scope_exit([&] { std::erase(records, nullptr); });
  for (SlotRecord*& record : records) {
    if (is_done(*record)) record = nullptr;
  }
}

}  // namespace

SlotRecord& ThreadChecks::take_slot(c10::DeviceIndex device) {
  std::unique_lock lock(mutex_);
  std::vector<SlotRecord*>& spare = spare_[device];
  if (spare.empty()) {
    recycle_passed();
    // As many spare as are in flight, so that however deep the queue, a call pays for two queries.
    const size_t wanted = std::max(kMinSpareSlots, pending_.size());
    if (spare.size() < wanted) {
      const size_t missing = wanted - spare.size();
      lock.unlock();
      const std::vector<SlotRecord*> more = pool_.take(device, missing);
      lock.lock();
      spare.insert(spare.end(), more.begin(), more.end());
    }
  }
  SlotRecord& record = *spare.back();
  spare.pop_back();
  return record;
}

void ThreadChecks::release(SlotRecord& record) {
  const std::lock_guard lock(mutex_);
  recycle(record);
}

void ThreadChecks::add_pending(SlotRecord& record) {
  const std::lock_guard lock(mutex_);
  pending_.push_back(&record);
  // Another thread may have cleared the process flag before the call was there to be found.
  if (record.is_raised()) pool_.set_process_flag(true);
}

bool ThreadChecks::has_report(const OwnerFilter& is_due) {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(pending_, [&](const SlotRecord* record) {
    return record->is_raised() && is_due(record->owner);
  });
}

void ThreadChecks::list_waits(const OwnerFilter& is_due, Waits& waits) {
  const std::lock_guard lock(mutex_);
  for (const SlotRecord* record : pending_) {
    if (is_due(record->owner)) waits[record->device].push_back(record->finished);
  }
}

void ThreadChecks::collect(const OwnerFilter& is_due, c10::DeviceIndex device,
                           std::vector<FailedCheck>& failures) {
  const std::lock_guard lock(mutex_);
  erase_records(pending_, [&](SlotRecord& record) {
    if (record.device != device || !is_due(record.owner)) return false;
    if (!has_happened(record.finished)) return false;
    if (record.is_raised()) failures.push_back(failure_of(record));
    recycle(record);
    return true;
  });
}

void ThreadChecks::salvage(const OwnerFilter& is_due, std::vector<FailedCheck>& failures) {
  const std::lock_guard lock(mutex_);
  erase_records(pending_, [&](const SlotRecord& record) {
    if (!record.is_raised() || !is_due(record.owner)) return false;
    failures.push_back(failure_of(record));
    return true;
  });
}

void ThreadChecks::recycle(SlotRecord& record) {
  if (record.is_raised()) pool_.reset(record);
  spare_[record.device].push_back(&record);
}

void ThreadChecks::recycle_passed() {
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  erase_records(pending_, [&](SlotRecord& record) {
    if (!has_happened(record.finished) || record.is_raised()) return false;
    recycle(record);
    return true;
  });
}

}  // namespace surefoot::backend
