#include "backend/faults/delivery/process_checks.h"

#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>

#include <algorithm>
#include <ranges>
#include <span>

#include "backend/core/call_device.h"

namespace surefoot::backend {
namespace {

// Newest first, so that one wait covers a whole stream. These are the runtime's own calls, since
// c10's would trip torch.cuda.set_sync_debug_mode.
void wait_for(const std::vector<cudaEvent_t>& events) {
  if (std::ranges::count(events, nullptr) != 0) {
    C10_CUDA_CHECK(cudaDeviceSynchronize());
    return;
  }
  for (cudaEvent_t event : std::views::reverse(events)) {
    if (event == events.back() || !has_happened(event)) C10_CUDA_CHECK(cudaEventSynchronize(event));
  }
}

// The threads that are alive are noted now, so that the answer for an owner never changes.
OwnerFilter filter_of(Whose whose, const Owner& owner, std::span<ThreadChecks* const> threads) {
  if (whose == Whose::kAll) return [](const Owner& /*other*/) { return true; };
  if (whose == Whose::kPass)
    return [owner](const Owner& other) { return other.pass == owner.pass; };
  if (whose == Whose::kOwn) return [owner](const Owner& other) { return owner.answers_for(other); };
  std::vector<uint64_t> alive{owner.thread};
  for (const ThreadChecks* checks : threads) alive.push_back(checks->holder);
  return [owner, alive = std::move(alive)](const Owner& other) {
    return owner.answers_for(other) || std::ranges::count(alive, other.thread) == 0;
  };
}

}  // namespace

ThreadChecks& ProcessChecks::acquire_thread_checks() {
  const std::lock_guard lock(mutex_);
  for (ThreadChecks& checks : threads_) {
    if (!checks.is_held.exchange(true)) return checks;
  }
  return threads_.emplace_back(pool_);
}

std::shared_ptr<GraphChecks> ProcessChecks::find_graph(uint64_t id) {
  const std::lock_guard lock(mutex_);
  const auto found = graphs_.lower_bound(id);
  return found != graphs_.end() && found->first == id ? found->second : nullptr;
}

std::shared_ptr<GraphChecks> ProcessChecks::add_graph(const Capture& capture,
                                                      c10::DeviceIndex device) {
  for (const std::shared_ptr<GraphChecks>& old : snapshot().graphs) {
    if (!old->is_finished()) continue;
    const std::lock_guard lock(mutex_);
    std::erase_if(graphs_, [&](const auto& entry) { return entry.second == old; });
  }
  auto checks = std::make_shared<GraphChecks>(pool_, capture, device);
  const std::lock_guard lock(mutex_);
  // If two threads of one capture get here, both use the first. CUDA points to the second too.
  graphs_.emplace(capture.id, std::move(checks));
  return graphs_.lower_bound(capture.id)->second;
}

bool ProcessChecks::has_report_for(const Owner& owner) {
  const OwnerFilter anybody = filter_of(Whose::kAll, owner, {});
  const std::lock_guard lock(mutex_);
  // While a report waits, the process flag is never off, or its thread might poll at just that
  // moment.
  if (!has_report(anybody)) {
    pool_.set_process_flag(false);
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if (!has_report(anybody)) return false;
    pool_.set_process_flag(true);
  }
  return has_report(filter_of(Whose::kOwn, owner, {}));
}

void ProcessChecks::collect(Whose whose, const Owner& owner, std::vector<FailedCheck>& failures) {
  const Snapshot all = snapshot();
  const OwnerFilter is_due = filter_of(whose, owner, all.threads);
  Waits waits;
  for (const auto& graph : all.graphs) graph->list_waits(is_due, whose == Whose::kAll, waits);
  // A thread's backward passes are in the checks of the autograd engine's threads.
  for (ThreadChecks* checks : all.threads) checks->list_waits(is_due, waits);

  for (auto& [device, events] : waits) {
    // Nearly any call to the runtime makes a context on the current device, so set that first.
    const c10::cuda::CUDAGuard on_device(device);
    if (is_capturing(c10::cuda::getCurrentCUDAStream(device))) continue;
    const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
    const auto is_open = [on = device](const auto& graph) { return graph->is_being_captured(on); };
    if (std::ranges::count(events, nullptr) != 0 && std::ranges::any_of(all.graphs, is_open)) {
      std::erase(events, nullptr);
    }
    wait_for(events);
    for (const auto& graph : all.graphs) graph->collect(is_due, device, failures);
    for (ThreadChecks* checks : all.threads) checks->collect(is_due, device, failures);
  }
}

void ProcessChecks::salvage(Whose whose, const Owner& owner, std::vector<FailedCheck>& failures) {
  const Snapshot all = snapshot();
  const OwnerFilter is_due = filter_of(whose, owner, all.threads);
  for (const auto& graph : all.graphs) graph->salvage(is_due, failures);
  for (ThreadChecks* checks : all.threads) checks->salvage(is_due, failures);
}

ProcessChecks::Snapshot ProcessChecks::snapshot() {
  const std::lock_guard lock(mutex_);
  Snapshot all;
  for (ThreadChecks& checks : threads_) all.threads.push_back(&checks);
  for (const auto& [id, graph] : graphs_) all.graphs.push_back(graph);
  return all;
}

bool ProcessChecks::has_report(const OwnerFilter& is_due) {
  return std::ranges::any_of(graphs_,
                             [&](const auto& entry) { return entry.second->has_report(is_due); }) ||
         std::ranges::any_of(threads_,
                             [&](ThreadChecks& checks) { return checks.has_report(is_due); });
}

}  // namespace surefoot::backend
