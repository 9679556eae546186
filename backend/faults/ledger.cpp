#include "backend/faults/ledger.h"

#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>

#include <algorithm>
#include <ranges>
#include <set>

namespace surefoot::backend {
namespace {

// Newest first, so that one wait covers a whole stream.
void wait_for(const std::vector<cudaEvent_t>& events) {
  for (cudaEvent_t event : std::views::reverse(events)) {
    if (event == events.back() || !has_happened(event)) C10_CUDA_CHECK(cudaEventSynchronize(event));
  }
}

}  // namespace

Book& Ledger::open_book() {
  const std::lock_guard lock(mutex_);
  for (Book& book : books_) {
    if (!book.is_held.exchange(true)) return book;
  }
  return books_.emplace_back(pool_);
}

void Ledger::post_captured(Slot& slot) {
  const std::lock_guard lock(mutex_);
  captured_.push_back(&slot);
}

bool Ledger::has_report() {
  const std::lock_guard lock(mutex_);
  return any_raised(std::nullopt);
}

bool Ledger::has_report_for(uint64_t thread) {
  const std::lock_guard lock(mutex_);
  // While a report waits, the alarm is never off, or its thread might poll at just that moment.
  if (!any_raised(std::nullopt)) {
    pool_.set_alarm(false);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (!any_raised(std::nullopt)) return false;
    pool_.set_alarm(true);
  }
  return any_raised(thread);
}

std::vector<Finding> Ledger::collect(Whose whose, uint64_t thread) {
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  std::vector<Book*> books;
  std::set<uint64_t> alive;
  {
    const std::lock_guard lock(mutex_);
    for (Book& book : books_) {
      books.push_back(&book);
      alive.insert(book.holder);
    }
  }
  const Book::Filter is_due = [&](const Slot& slot) {
    return whose == Whose::kAll || slot.thread == thread ||
           (whose == Whose::kOwnAndOrphans && !alive.contains(slot.thread));
  };

  std::vector<cudaEvent_t> events;
  for (Book* book : books) std::ranges::copy(book->events_of(is_due), std::back_inserter(events));
  wait_for(events);
  std::vector<Finding> findings = collect_replays(whose, thread);
  for (Book* book : books) book->close(is_due, findings);
  // A thread's backward passes are in the autograd engine's books.
  std::ranges::stable_sort(findings, {}, &Finding::serial);
  return findings;
}

// A replay may be anyone's.
bool Ledger::any_raised(std::optional<uint64_t> thread) {
  const Book::Filter is_wanted = [&](const Slot& slot) {
    return slot.is_raised() && thread.value_or(slot.thread) == slot.thread;
  };
  return std::ranges::any_of(captured_, &Slot::is_raised) ||
         std::ranges::any_of(books_, [&](Book& book) { return book.any_of(is_wanted); });
}

std::vector<Finding> Ledger::collect_replays(Whose whose, uint64_t thread) {
  std::unique_lock lock(mutex_);
  std::set<c10::DeviceIndex> devices;
  for (const Slot* slot : captured_) {
    if (whose != Whose::kOwn || slot->is_raised()) devices.insert(slot->device);
  }
  lock.unlock();
  for (const c10::DeviceIndex device : devices) {  // a replay has no event to wait for
    const c10::cuda::CUDAGuard on_device(device);
    c10::cuda::device_synchronize();
  }
  lock.lock();

  std::vector<Finding> findings;
  for (Slot* slot : captured_) {
    if (!slot->is_raised() || !devices.contains(slot->device)) continue;
    findings.push_back({thread, slot->suspect, *slot->channel.report, 0});
    pool_.rearm(*slot);
  }
  return findings;
}

}  // namespace surefoot::backend
