// The process's record of checked calls whose result is outstanding.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "backend/faults/delivery/graph_checks.h"
#include "backend/faults/delivery/thread_checks.h"

namespace surefoot::backend {

// Whose deferred calls and replays to wait for.
enum class Whose : uint8_t {
  kPass,  // those of one strict backward pass, whoever built its graph
  kOwn,
  kOwnAndOrphans,  // also those of threads that have ended, such as DataParallel's
  kAll,            // also every anonymous replay
};

// A call that passes touches only its own ThreadChecks. The lock here guards the two lists. It is
// taken before a thread's or a graph's, and never held through a call to CUDA.
class ProcessChecks {
 public:
  explicit ProcessChecks(void (*on_first_use)()) : pool_(on_first_use) {}

  const SlotPool& pool() const { return pool_; }

  // For a new thread, which lets go of it by clearing `is_held`.
  ThreadChecks& acquire_thread_checks();

  // A graph goes by the id of its capture. Null if it holds no check.
  std::shared_ptr<GraphChecks> find_graph(uint64_t id);

  // Also takes back the slots of the graphs that have been destroyed.
  std::shared_ptr<GraphChecks> add_graph(const Capture& capture, c10::DeviceIndex device);

  // Whether a report is waiting for `owner`. Leaves the process flag on only if one waits for
  // anybody.
  bool has_report_for(const Owner& owner);

  // Waits for the checks in question, recycles their slots, and appends the failures. It calls CUDA
  // only on the devices that have such a check, and passes over one whose stream is capturing.
  void collect(Whose whose, const Owner& owner, std::vector<FailedCheck>& failures);

  // For when CUDA has failed or shut down: appends the reports that are in host memory.
  void salvage(Whose whose, const Owner& owner, std::vector<FailedCheck>& failures);

 private:
  struct Snapshot {
    c10::SmallVector<ThreadChecks*, 16> threads;
    std::vector<std::shared_ptr<GraphChecks>> graphs;
  };

  Snapshot snapshot();
  bool has_report(const OwnerFilter& is_due);

  SlotPool pool_;
  std::mutex mutex_;
  std::deque<ThreadChecks> threads_;
  std::multimap<uint64_t, std::shared_ptr<GraphChecks>> graphs_;
};

}  // namespace surefoot::backend
