#include "backend/faults/delivery/summary.h"

#include <algorithm>
#include <set>

namespace surefoot::backend {
namespace {

constexpr size_t kThreadsDescribed = 4;

}  // namespace

Fault summarize(std::vector<FailedCheck>& failures) {
  std::ranges::stable_sort(failures, {}, &FailedCheck::serial);
  FailedCheck& first = failures.front();
  first.call.site.name_module();
  Fault fault = describe(first.call, first.report);
  fault.is_late = first.is_replay || first.owner.pass == kNoPass;
  if (first.is_replay) {
    fault.message += "\n  note: that call was captured in a CUDA graph, and failed in a replay.";
  } else if (fault.is_late) {
    fault.message += "\n  note: checks are deferred, so this is raised after that call.";
  }
  std::set<uint64_t> threads{first.owner.thread};
  for (FailedCheck& other : failures) {
    if (threads.insert(other.owner.thread).second && threads.size() <= kThreadsDescribed) {
      other.call.site.name_module();
      fault.message += "\nIn another thread: " + describe(other.call, other.report).message;
    }
  }
  if (threads.size() > kThreadsDescribed) {
    fault.message += c10::str("\n  note: calls failed in ", threads.size() - kThreadsDescribed,
                              " more thread(s).");
  }
  if (const size_t later = failures.size() - threads.size(); later != 0) {
    fault.message += c10::str("\n  note: ", later, " later call(s) failed too.");
  }
  return fault;
}

}  // namespace surefoot::backend
