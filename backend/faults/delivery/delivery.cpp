#include "backend/faults/delivery/delivery.h"

#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAStream.h>
#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "backend/core/call_device.h"
#include "backend/core/key.h"
#include "backend/faults/delivery/summary.h"
#include "backend/faults/foreign/dead_context.h"
#include "backend/faults/site/python_api.h"
#include "backend/faults/site/python_package.h"

namespace surefoot::backend {
namespace {

void exit_if_failed();

// CUDA frees mapped memory in an exit handler of its own. Handlers run in reverse, so ours, which
// reads that memory, must be registered after CUDA has started.
void install_exit_handler() { std::atexit(exit_if_failed); }

// Never destroyed, since threads and exit hooks use it after static destructors have run.
ProcessChecks* process_checks = new ProcessChecks(install_exit_handler);
std::atomic<bool> fails_at_exit{false};
std::atomic<uint64_t> deferred_calls{0};
thread_local ThreadChecks* own_checks = nullptr;

// Runs while the process is being taken down, so it does not wait.
void exit_if_failed() {
  std::vector<FailedCheck> failures;
  process_checks->salvage(Whose::kAll, {}, failures);
  if (!failures.empty()) {
    std::fprintf(stderr, "Surefoot: a fault was still pending at exit.\n%s\n",
                 summarize(failures).message.c_str());
  } else if (!fails_at_exit) {
    return;
  }
  std::fflush(nullptr);
  std::_Exit(1);
}

// A forked child cannot use its parent's CUDA context, and must not inherit its faults or locks.
[[maybe_unused]] const int fork_handler_status = pthread_atfork(nullptr, nullptr, [] {
  process_checks = new ProcessChecks(install_exit_handler);
  fails_at_exit = false;
  own_checks = nullptr;
});

struct ReleaseAtThreadExit {
  void operator()(ThreadChecks* checks) const {
    checks->holder = 0;
    checks->is_held = false;
  }
};

ThreadChecks& checks_of_this_thread() {
  if (own_checks == nullptr) {
    own_checks = &process_checks->acquire_thread_checks();
    thread_local const std::unique_ptr<ThreadChecks, ReleaseAtThreadExit> hold(own_checks);
  }
  return *own_checks;
}

// Before Python 3.13, Thread.join() returns once Python has dropped the thread's state, which is
// before the destructor above runs. Whoever has joined a thread must find that it has ended.
void end_with_python_thread(ThreadChecks& checks) {
  if (!is_python_thread()) return;
  const Gil gil;
  const PythonReference hook(PyCapsule_New(&checks, nullptr, [](PyObject* capsule) {
    static_cast<ThreadChecks*>(PyCapsule_GetPointer(capsule, nullptr))->holder = 0;
  }));
  PyObject* state = PyThreadState_GetDict();
  if (!hook || state == nullptr || PyDict_SetItemString(state, "surefoot", hook.get()) != 0) {
    PyErr_Clear();  // out of memory, so the destructor will have to do
  }
}

// The package queues the callback, since the engine loses a Python error that C++ throws from one.
void wait_at_end_of(int pass) {
  thread_local int last_pass = kNoPass;
  if (pass != kNoPass && std::exchange(last_pass, pass) != pass)
    call_package("surefoot::_on_pass", {pass});
}

// Numbers a deferred call or a replay, and notes that its thread is alive.
uint64_t next_serial(const Owner& owner) {
  ThreadChecks& checks = checks_of_this_thread();
  if (!in_backward_pass() && checks.holder != owner.thread) {
    end_with_python_thread(checks);
    checks.holder = owner.thread;
  }
  return deferred_calls.fetch_add(1, std::memory_order_relaxed) + 1;
}

std::shared_ptr<GraphChecks> graph_captured_by(cudaStream_t stream, c10::DeviceIndex device) {
  const std::optional<Capture> capture = capture_of(stream);
  if (!capture) return nullptr;
  if (auto known = process_checks->find_graph(capture->id)) return known;
  if (has_package) call_package("surefoot::_on_capture");  // which hooks the graph's replays
  return process_checks->add_graph(*capture, device);
}

// The error for the checks in question, if any has failed. Their reports outlive the CUDA context,
// and may tell what killed it.
std::optional<Fault> collect_fault(Whose whose, const Owner& owner) {
  if (!process_checks->pool().is_in_use()) return std::nullopt;
  std::vector<FailedCheck> failures;
  std::string aftermath;
  try {
    process_checks->collect(whose, owner, failures);
  } catch (const c10::Error& error) {
    report_dead_context();
    process_checks->salvage(whose, owner, failures);
    if (failures.empty()) throw;
    aftermath = c10::str("\nAfter that, CUDA failed: ", error.msg());
  }
  if (failures.empty()) return std::nullopt;
  Fault fault = summarize(failures);
  fault.message += aftermath;
  return fault;
}

}  // namespace

SlotLease::SlotLease(CallInfo&& call, cudaStream_t stream)
    : stream_(stream),
      graph_(graph_captured_by(stream, call.device.index())),
      thread_checks_(checks_of_this_thread()),
      record_(&thread_checks_.take_slot(call.device.index())) {
  record_->call = std::move(call);
}

SlotLease::~SlotLease() {
  // The body threw with kernels perhaps in flight, so the slot cannot be reused yet.
  try {
    defer();
  } catch (const std::exception& error) {
    if (!report_dead_context()) {
      TORCH_WARN("Surefoot lost track of an index check: ", error.what());
    }
  }
}

void SlotLease::clear_flag_on_replay() const {
  if (graph_ == nullptr) return;
  uint32_t* failed = &record_->slot.flags->failed;
  C10_CUDA_CHECK(cudaMemsetAsync(failed, 0, sizeof(*failed), stream_));
}

void SlotLease::wait_and_raise() {
  if (record_ == nullptr || graph_ != nullptr) return;
  // c10's wait would break another thread's capture, and trip torch.cuda.set_sync_debug_mode.
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  C10_CUDA_CHECK(cudaStreamSynchronize(stream_));
  SlotRecord& record = *std::exchange(record_, nullptr);
  std::optional<Fault> fault;
  if (record.is_raised()) {
    record.call.site = CallSite::here();
    fault = describe(record.call, *record.slot.report);
  }
  thread_checks_.release(record);
  poll();  // an earlier fault comes first, as this one may follow from it
  if (fault) raise(*fault);
}

void SlotLease::defer() {
  if (record_ == nullptr) return;
  SlotRecord& record = *std::exchange(record_, nullptr);
  record.call.site = CallSite::noted_for_later();
  if (graph_ != nullptr) return graph_->add(record);
  const Owner owner = record.owner = Owner::of_this_call();
  record.serial = next_serial(owner);
  const cudaError_t status = cudaEventRecord(record.finished, stream_);
  thread_checks_.add_pending(record);  // even if CUDA has failed, since a report may have arrived
  C10_CUDA_CHECK(status);
  wait_at_end_of(owner.pass);
}

bool waits_at_calls() {
  return current_setting() != Setting::kDeferred && Owner::of_this_call().pass == kNoPass;
}

void poll() {
  if (!process_checks->pool().is_process_flag_set()) return;
  if (process_checks->has_report_for(Owner::of_this_call()) && !would_mishandle_error()) {
    wait_for_checks(Whose::kOwn);
  }
}

void wait_for_checks(Whose whose, const Owner& owner) {
  if (const std::optional<Fault> fault = collect_fault(whose, owner)) raise(*fault);
}

std::string wait_at_exit() {
  try {
    const std::optional<Fault> fault = collect_fault(Whose::kAll, {});
    if (fault) fails_at_exit = true;
    return fault ? fault->message : "";
  } catch (const c10::Error&) {
    return "";  // CUDA has failed, and no check had a part in it
  }
}

std::optional<int64_t> track_capture() {
  const c10::cuda::CUDAStream stream = c10::cuda::getCurrentCUDAStream();
  const std::optional<Capture> capture = capture_of(stream);
  if (!capture) return std::nullopt;
  const auto graph = process_checks->find_graph(capture->id);
  if (graph == nullptr || !graph->track(stream.device_index())) return std::nullopt;
  return static_cast<int64_t>(capture->id);
}

void begin_replay(int64_t graph_id) {
  if (const auto graph = process_checks->find_graph(graph_id)) {
    const Owner owner = Owner::of_this_call();
    graph->begin_replay(owner, next_serial(owner));
    wait_at_end_of(owner.pass);
  }
}

void end_replay(int64_t graph_id) {
  if (const auto graph = process_checks->find_graph(graph_id)) graph->end_replay();
  if (current_setting() == Setting::kStrict && waits_at_calls() && !would_mishandle_error()) {
    wait_for_checks(Whose::kOwn);
  }
}

}  // namespace surefoot::backend
