#include "backend/faults/ledger.h"

#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>
#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <ranges>
#include <set>

#include "backend/faults/python_bridge.h"
#include "backend/faults/slot_pool.h"

namespace surefoot::backend {
namespace {

// A call whose verdict is outstanding. A captured one stays for good, as each replay gives another.
struct Entry {
  Slot* slot;
  uint64_t thread;
  Suspect suspect;
};

struct Finding {
  uint64_t thread;
  Suspect suspect;
  kernels::FaultReport report;
  bool replayed;
};

// No CUDA call that waits for the user's work, and nothing that takes the GIL, runs under its lock.
class Ledger {
 public:
  Slot* take_slot(c10::DeviceIndex device) {
    const std::lock_guard lock(mutex_);
    if (pool(device).is_exhausted()) retire_innocent();
    return pool(device).take();
  }

  void give_back(c10::DeviceIndex device, Slot* slot) {
    const std::lock_guard lock(mutex_);
    pool(device).give_back(slot);
  }

  void post(Entry entry, bool captured) {
    const std::lock_guard lock(mutex_);
    // Another thread may have cleared the alarm before the entry was there to be found.
    if (entry.slot->is_raised()) set_alarm(1);
    (captured ? captured_ : pending_).push_back(std::move(entry));
  }

  void set_alive(uint64_t thread, bool alive) {
    const std::lock_guard lock(mutex_);
    alive ? void(alive_.insert(thread)) : void(alive_.erase(thread));
  }

  bool is_in_use() const { return alarm_.load(std::memory_order_acquire) != nullptr; }

  bool is_alarmed() const {
    uint32_t* alarm = alarm_.load(std::memory_order_acquire);
    return alarm != nullptr && std::atomic_ref(*alarm).load(std::memory_order_relaxed) != 0;
  }

  // Whether a report is waiting for `thread`. Leaves the alarm on only if one waits for anybody.
  bool has_report_for(uint64_t thread) {
    const std::lock_guard lock(mutex_);
    set_alarm(0);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    bool any = std::ranges::any_of(captured_, is_raised);
    bool own = any;
    for (const Entry& entry : pending_) {
      any |= is_raised(entry);
      own |= is_raised(entry) && entry.thread == thread;
    }
    if (any) set_alarm(1);
    return own;
  }

  bool has_report() {
    const std::lock_guard lock(mutex_);
    return std::ranges::any_of(pending_, is_raised) || std::ranges::any_of(captured_, is_raised);
  }

  // Waits for the calls in question, closes them, and returns the guilty ones, oldest first.
  std::vector<Finding> collect(Whose whose, uint64_t thread) {
    const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
    std::unique_lock lock(mutex_);
    const auto is_due = [&](const Entry& entry) {
      return whose == Whose::kAll || entry.thread == thread ||
             (whose == Whose::kOwnAndOrphans && !alive_.contains(entry.thread));
    };
    std::vector<cudaEvent_t> events;
    for (const Entry& entry : pending_) {
      if (is_due(entry)) events.push_back(entry.slot->finished);
    }
    std::set<c10::DeviceIndex> replaying;  // a replay has no event, so wait for its whole device
    for (const Entry& entry : captured_) {
      if (whose != Whose::kOwn || is_raised(entry)) replaying.insert(entry.suspect.device.index());
    }

    lock.unlock();
    // Newest first, so that one wait covers a whole stream.
    for (cudaEvent_t event : std::views::reverse(events)) {
      if (event == events.back() || !has_happened(event))
        C10_CUDA_CHECK(cudaEventSynchronize(event));
    }
    for (const c10::DeviceIndex device : replaying) {
      const c10::cuda::CUDAGuard on_device(device);
      c10::cuda::device_synchronize();
    }
    lock.lock();

    std::vector<Finding> findings;
    for (const Entry& entry : captured_) {
      if (!is_raised(entry) || !replaying.contains(entry.suspect.device.index())) continue;
      findings.push_back({thread, entry.suspect, *entry.slot->channel.report, true});
      pool(entry.suspect.device.index()).wipe(entry.slot);
    }
    std::erase_if(pending_, [&](const Entry& entry) {
      if (!is_due(entry) || !is_finished(entry)) return false;
      if (is_raised(entry)) {
        findings.push_back({entry.thread, entry.suspect, *entry.slot->channel.report, false});
      }
      pool(entry.suspect.device.index()).give_back(entry.slot);
      return true;
    });
    return findings;
  }

 private:
  static bool is_raised(const Entry& entry) { return entry.slot->is_raised(); }

  static bool is_finished(const Entry& entry) { return has_happened(entry.slot->finished); }

  static bool has_happened(cudaEvent_t event) {
    const cudaError_t status = cudaEventQuery(event);
    if (status == cudaErrorNotReady) {
      static_cast<void>(cudaGetLastError());  // or the next launcher would take it for its own
    } else {
      C10_CUDA_CHECK(status);
    }
    return status == cudaSuccess;
  }

  void retire_innocent() {
    const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
    std::erase_if(pending_, [&](const Entry& entry) {
      if (!is_finished(entry) || is_raised(entry)) return false;
      pool(entry.suspect.device.index()).give_back(entry.slot);
      return true;
    });
  }

  void set_alarm(uint32_t value) { std::atomic_ref(*alarm_.load()).store(value); }

  SlotPool& pool(c10::DeviceIndex device) {
    if (alarm_ == nullptr) alarm_ = static_cast<uint32_t*>(allocate_mapped(sizeof(uint32_t)));
    return pools_.try_emplace(device, device, alarm_.load()).first->second;
  }

  std::mutex mutex_;
  std::atomic<uint32_t*> alarm_{nullptr};
  std::map<c10::DeviceIndex, SlotPool> pools_;
  std::vector<Entry> pending_;
  std::vector<Entry> captured_;
  std::set<uint64_t> alive_;
};

// Never destroyed, since threads and exit hooks use it after static destructors have run.
Ledger* ledger = new Ledger;
std::atomic<bool> fails_at_exit{false};

// Runs after Python and perhaps CUDA have shut down, so it only reads host memory.
void exit_if_guilty() {
  if (!fails_at_exit) {
    if (!ledger->has_report()) return;
    std::fputs("Surefoot: a deferred index check failed. Call check() to see which.\n", stderr);
  }
  std::fflush(nullptr);
  std::_Exit(1);
}

[[maybe_unused]] const bool hooks_installed = [] {
  // A forked child cannot use its parent's CUDA context, and must not inherit its faults or lock.
  pthread_atfork(nullptr, nullptr, [] {
    ledger = new Ledger;
    fails_at_exit = false;
  });
  return std::atexit(exit_if_guilty) == 0;
}();

// Lets the ledger tell a thread's faults from an orphan's.
struct Presence {
  explicit Presence(uint64_t thread) : thread(thread) { ledger->set_alive(thread, true); }
  Presence(const Presence&) = delete;
  Presence& operator=(const Presence&) = delete;
  ~Presence() { ledger->set_alive(thread, false); }

  uint64_t thread;
};

bool is_capturing(cudaStream_t stream) {
  // The default stream cannot be captured, and asking could create a context on an unused device.
  if (stream == nullptr) return false;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  C10_CUDA_CHECK(cudaStreamIsCapturing(stream, &status));
  return status != cudaStreamCaptureStatusNone;
}

bool can_wait() { return ledger->is_in_use() && !is_capturing(c10::cuda::getCurrentCUDAStream()); }

// One error for all of them. A thread's later faults mostly follow from its first, so they are only
// counted.
Fault summarize(const std::vector<Finding>& findings) {
  const Finding& first = findings.front();
  Fault fault = describe(first.suspect, first.report);
  fault.message += first.replayed
                       ? "\n  note: that call was captured in a CUDA graph, and failed in a replay."
                       : "\n  note: checks are deferred, so this is raised after that call.";
  std::set<uint64_t> threads{first.thread};
  for (const Finding& other : findings) {
    if (!threads.insert(other.thread).second) continue;
    fault.message += "\nIn another thread: " + describe(other.suspect, other.report).message;
  }
  if (const size_t dropped = findings.size() - threads.size(); dropped != 0) {
    fault.message += c10::str("\n  note: ", dropped, " later call(s) failed too.");
  }
  return fault;
}

}  // namespace

Ticket::Ticket(Suspect suspect, cudaStream_t stream)
    : suspect_(std::move(suspect)),
      stream_(stream),
      captured_(is_capturing(stream)),
      slot_(ledger->take_slot(suspect_.device.index())) {}

Ticket::~Ticket() {
  // The body threw with kernels perhaps in flight, so the slot cannot be reused yet.
  try {
    defer();
  } catch (const std::exception& error) {
    TORCH_WARN("Surefoot lost track of an index check: ", error.what());
  }
}

kernels::FaultSlot Ticket::slot() const { return slot_->channel; }

void Ticket::rearm_on_replay() const {
  if (!captured_) return;
  uint32_t* verdict = &slot_->channel.latch->failed;
  C10_CUDA_CHECK(cudaMemsetAsync(verdict, 0, sizeof(*verdict), stream_));
}

void Ticket::raise_if_guilty() {
  if (slot_ == nullptr || captured_) return;
  c10::cuda::stream_synchronize(stream_);
  const bool guilty = slot_->is_raised();
  const kernels::FaultReport report = *slot_->channel.report;
  ledger->give_back(suspect_.device.index(), std::exchange(slot_, nullptr));
  poll();  // an earlier fault comes first, as this one may follow from it
  if (!guilty) return;
  suspect_.site = CallSite::here();
  raise(describe(suspect_, report), Timing::kAtTheCall);
}

void Ticket::defer() {
  if (slot_ == nullptr) return;
  Slot* slot = std::exchange(slot_, nullptr);
  const uint64_t thread = responsible_thread();
  if (!captured_) C10_CUDA_CHECK(cudaEventRecord(slot->finished, stream_));
  if (!in_backward_pass()) {
    thread_local const Presence presence(thread);
  }
  suspect_.site = CallSite::here();
  ledger->post({slot, thread, std::move(suspect_)}, captured_);
}

void poll() {
  if (ledger->is_alarmed() && ledger->has_report_for(responsible_thread())) settle(Whose::kOwn);
}

void settle(Whose whose) {
  if (!can_wait()) return;
  const std::vector<Finding> findings = ledger->collect(whose, responsible_thread());
  if (!findings.empty()) raise(summarize(findings), Timing::kLate);
}

std::string settle_at_exit() {
  if (!can_wait()) return "";
  const std::vector<Finding> findings = ledger->collect(Whose::kAll, responsible_thread());
  fails_at_exit = !findings.empty();
  return findings.empty() ? "" : summarize(findings).message;
}

}  // namespace surefoot::backend
