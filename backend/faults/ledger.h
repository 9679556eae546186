// The process's record of checked calls whose verdict is outstanding.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "backend/faults/book.h"

namespace surefoot::backend {

// Whose deferred calls to wait for. A graph's replay may be anyone's.
enum class Whose : uint8_t {
  kOwn,
  kOwnAndOrphans,  // also those of threads that have ended, such as DataParallel's
  kAll,            // also every replay
};

// An innocent call touches only its own thread's Book. The ledger's lock is for a thread's first
// call, for captures, and for collecting verdicts. It is taken before a book's, and never held
// through a wait for the user's work.
class Ledger {
 public:
  explicit Ledger(void (*on_first_use)()) : pool_(on_first_use) {}

  const SlotPool& pool() const { return pool_; }

  // A book for a new thread, which lets go of it by clearing `is_held`.
  Book& open_book();

  // A captured call stays for good, as each replay gives another verdict.
  void post_captured(Slot& slot);

  // Reads only host memory.
  bool has_report();

  // Whether a report is waiting for `thread`. Leaves the alarm on only if one waits for anybody.
  bool has_report_for(uint64_t thread);

  // Waits for the calls in question, closes them, and returns the guilty ones, oldest first.
  std::vector<Finding> collect(Whose whose, uint64_t thread);

 private:
  bool any_raised(std::optional<uint64_t> thread);
  std::vector<Finding> collect_replays(Whose whose, uint64_t thread);

  SlotPool pool_;
  std::mutex mutex_;
  std::deque<Book> books_;
  std::vector<Slot*> captured_;
};

}  // namespace surefoot::backend
