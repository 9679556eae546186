#include "backend/faults/foreign/marks.h"

#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>
#include <pthread.h>
#include <torch/csrc/autograd/function.h>

#include <algorithm>
#include <deque>
#include <mutex>

#include "backend/core/call_device.h"
#include "backend/core/mapped_memory.h"
#include "backend/core/tensors.h"
#include "backend/faults/foreign/dead_context.h"
#include "kernels/faults/mark.h"

namespace surefoot::backend {
namespace {

// The driver's queue holds far fewer. The rest let a backward call find its forward one.
constexpr size_t kForeignCallsKept = 4096;
constexpr size_t kOperandsKept = 48;

// Call n has a word of its own until the ring comes round. Its marks store 2n and then 2n + 1.
class CallRing {
 public:
  uint64_t begin(ForeignCall&& call) {
    const cudaStream_t stream = call.stream;
    const bool is_marked = call.is_marked;
    std::unique_lock lock(mutex_);
    if (words_ == nullptr) {
      const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
      words_ = allocate_mapped<uint64_t>(kForeignCallsKept);
    }
    const uint64_t number = call.number = ++count_;
    if (calls_.size() == kForeignCallsKept) calls_.pop_front();
    calls_.push_back(std::move(call));
    lock.unlock();
    if (is_marked) kernels::set_mark(&word_of(number), 2 * number, stream);
    return number;
  }

  // Returns the number of the enclosing call.
  uint64_t end(uint64_t number) {
    std::unique_lock lock(mutex_);
    if (count_ - number >= calls_.size()) return 0;
    ForeignCall& call = calls_[calls_.size() - 1 - (count_ - number)];
    const uint64_t enclosing = call.enclosing;
    if (!call.is_marked) return enclosing;
    const cudaStream_t stream = call.stream;
    const c10::cuda::CUDAGuard on_device(call.device);
    if (is_capturing(stream)) {  // the call has begun a capture, so its end cannot be told
      call.is_marked = false;
      return enclosing;
    }
    lock.unlock();
    kernels::set_mark(&word_of(number), 2 * number + 1, stream);
    return enclosing;
  }

  std::vector<ForeignCall> read() {
    const std::lock_guard lock(mutex_);
    std::vector<ForeignCall> calls(calls_.begin(), calls_.end());
    for (ForeignCall& call : calls) {
      const uint64_t word = std::atomic_ref(word_of(call.number)).load();
      if (!call.is_marked || word / 2 != call.number) continue;
      call.progress =
          word % 2 == 0 ? ForeignCall::Progress::kRunning : ForeignCall::Progress::kEnded;
    }
    return calls;
  }

 private:
  uint64_t& word_of(uint64_t number) { return words_[number % kForeignCallsKept]; }

  std::mutex mutex_;
  std::deque<ForeignCall> calls_;
  uint64_t count_ = 0;
  uint64_t* words_ = nullptr;
};

CallRing* call_ring = new CallRing;  // outlives the exit hooks
thread_local uint64_t running_foreign_call = 0;

[[maybe_unused]] const int ring_fork_status =
    pthread_atfork(nullptr, nullptr, [] { call_ring = new CallRing; });

std::pair<uint64_t, uint64_t> node_of(ForeignCall::Kind kind) {
  if (kind == ForeignCall::Kind::kKernel) return {};
  if (kind != ForeignCall::Kind::kBackward) {  // which is about to make its node
    return {at::RecordFunction::currentThreadId(), at::sequence_number::peek()};
  }
  const auto node = torch::autograd::get_current_node();
  if (!node) return {};
  return {node->thread_id(), node->sequence_nr()};
}

}  // namespace

void ForeignCall::add(std::string_view name, const at::Tensor& tensor) {
  if (operands.size() == kOperandsKept || !is_plain(tensor, c10::DispatchKey::CUDA)) return;
  uintptr_t address = 0;
  try {
    address = reinterpret_cast<uintptr_t>(tensor.const_data_ptr());
  } catch (const c10::Error&) {  // its memory has been released, which the call may well expect
    return;
  }
  if (operands.empty()) device = tensor.device().index();
  operands.push_back({std::string(name), tensor.scalar_type(), c10::DimVector(tensor.sizes()),
                      static_cast<unsigned>(address % kernels::kMaxWordBytes)});
}

uint64_t begin_foreign_call(ForeignCall&& call) noexcept {
  if (call.operands.empty()) return 0;
  try {
    const c10::cuda::CUDAGuard on_device(call.device);
    call.stream = c10::cuda::getCurrentCUDAStream(call.device);
    if (is_capturing(call.stream)) return 0;
    watch_device(call.device);
    call.enclosing = running_foreign_call;
    call.node = node_of(call.kind);
    call.site = CallSite::line_alone();
    call.is_marked = call.kind != ForeignCall::Kind::kWrapper;
    return running_foreign_call = call_ring->begin(std::move(call));
  } catch (const std::exception&) {  // CUDA has failed, and the call will say so itself
    return 0;
  }
}

void surefoot_end_foreign_call(uint64_t number) noexcept {
  if (number == 0) return;
  try {
    running_foreign_call = call_ring->end(number);
  } catch (const std::exception&) {
    running_foreign_call = 0;
  }
}

std::vector<ForeignCall> recent_foreign_calls() { return call_ring->read(); }

}  // namespace surefoot::backend
