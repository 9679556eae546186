#include "backend/faults/verdicts.h"

#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAStream.h>
#include <pthread.h>

#include <cstdio>
#include <cstdlib>
#include <set>

#include "backend/faults/python_bridge.h"

namespace surefoot::backend {
namespace {

void exit_if_guilty();

// CUDA frees mapped memory in an exit handler of its own. Handlers run in reverse, so ours, which
// reads that memory, must be registered after CUDA has started.
void install_exit_handler() { std::atexit(exit_if_guilty); }

// Never destroyed, since threads and exit hooks use it after static destructors have run.
Ledger* ledger = new Ledger(install_exit_handler);
std::atomic<bool> fails_at_exit{false};
std::atomic<uint64_t> deferred_calls{0};
thread_local Book* own_book = nullptr;

// Runs after Python has shut down, so it cannot say more.
void exit_if_guilty() {
  if (!fails_at_exit) {
    if (!ledger->has_report()) return;
    std::fputs("Surefoot: a deferred index check failed. Call check() to see which.\n", stderr);
  }
  std::fflush(nullptr);
  std::_Exit(1);
}

// A forked child cannot use its parent's CUDA context, and must not inherit its faults or locks.
[[maybe_unused]] const int fork_handler_status = pthread_atfork(nullptr, nullptr, [] {
  ledger = new Ledger(install_exit_handler);
  fails_at_exit = false;
  own_book = nullptr;
});

struct LetGo {
  void operator()(Book* book) const {
    book->holder = 0;
    book->is_held = false;
  }
};

Book& book_of_this_thread() {
  if (own_book == nullptr) {
    own_book = &ledger->open_book();
    thread_local const std::unique_ptr<Book, LetGo> hold(own_book);
  }
  return *own_book;
}

bool can_wait() {
  return ledger->pool().is_in_use() && !is_capturing(c10::cuda::getCurrentCUDAStream());
}

// One error for all of them. A thread's later faults mostly follow from its first, so they are only
// counted.
Fault summarize(const std::vector<Finding>& findings) {
  const Finding& first = findings.front();
  Fault fault = describe(first.suspect, first.report);
  fault.message += first.serial == 0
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

Ticket::Ticket(Suspect&& suspect, cudaStream_t stream)
    : stream_(stream),
      captured_(is_capturing(stream)),
      book_(book_of_this_thread()),
      slot_(&book_.take_slot(suspect.device.index())) {
  slot_->suspect = std::move(suspect);
}

Ticket::~Ticket() {
  // The body threw with kernels perhaps in flight, so the slot cannot be reused yet.
  try {
    defer();
  } catch (const std::exception& error) {
    TORCH_WARN("Surefoot lost track of an index check: ", error.what());
  }
}

void Ticket::rearm_on_replay() const {
  if (!captured_) return;
  uint32_t* verdict = &slot_->channel.latch->failed;
  C10_CUDA_CHECK(cudaMemsetAsync(verdict, 0, sizeof(*verdict), stream_));
}

void Ticket::raise_if_guilty() {
  if (slot_ == nullptr || captured_) return;
  {
    // Stock does not wait here, so this wait must not break another thread's capture.
    const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
    c10::cuda::stream_synchronize(stream_);
  }
  Slot& slot = *std::exchange(slot_, nullptr);
  std::optional<Fault> fault;
  if (slot.is_raised()) {
    slot.suspect.site = CallSite::here();
    fault = describe(slot.suspect, *slot.channel.report);
  }
  book_.give_back(slot);
  poll();  // an earlier fault comes first, as this one may follow from it
  if (fault) raise(*fault, Timing::kAtTheCall);
}

void Ticket::defer() {
  if (slot_ == nullptr) return;
  Slot& slot = *std::exchange(slot_, nullptr);
  slot.thread = responsible_thread();
  slot.suspect.site = CallSite::here();
  if (captured_) return ledger->post_captured(slot);
  C10_CUDA_CHECK(cudaEventRecord(slot.finished, stream_));
  slot.serial = deferred_calls.fetch_add(1, std::memory_order_relaxed) + 1;
  if (!in_backward_pass()) book_.holder.store(slot.thread, std::memory_order_relaxed);
  book_.post(slot);
}

bool is_capturing(cudaStream_t stream) {
  // The default stream cannot be captured, and asking could create a context on an unused device.
  if (stream == nullptr) return false;
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  C10_CUDA_CHECK(cudaStreamIsCapturing(stream, &status));
  return status != cudaStreamCaptureStatusNone;
}

void poll() {
  if (ledger->pool().is_alarmed() && ledger->has_report_for(responsible_thread())) {
    settle(Whose::kOwn);
  }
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
