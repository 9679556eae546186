#include "backend/faults/delivery/slot_pool.h"

#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>

#include "backend/core/mapped_memory.h"
#include "backend/faults/foreign/dead_context.h"

namespace surefoot::backend {
namespace {

// The pool seldom grows: the driver's launch queue bounds the number of calls in flight.
constexpr int kSlotsPerAllocation = 256;

// Not from PyTorch's allocator, which would tie the memory to a graph's private pool.
kernels::FailureFlags* allocate_flags(c10::DeviceIndex device) {
  constexpr size_t kBytes = kSlotsPerAllocation * sizeof(kernels::FailureFlags);
  void* memory = nullptr;
  const auto is_full = [&] {
    const cudaError_t status = cudaMalloc(&memory, kBytes);
    if (status == cudaErrorMemoryAllocation) {
      static_cast<void>(cudaGetLastError());
    } else {
      C10_CUDA_CHECK(status);
    }
    return status != cudaSuccess;
  };
  if (is_full()) {
    c10::cuda::CUDACachingAllocator::emptyCache();
    TORCH_CHECK_WITH(OutOfMemoryError, !is_full(), "CUDA out of memory. Surefoot needs ", kBytes,
                     " bytes on cuda:", static_cast<int>(device),
                     " for its index checks, and emptying PyTorch's cache did not free them.");
  }
  return static_cast<kernels::FailureFlags*>(memory);
}

}  // namespace

bool has_happened(cudaEvent_t event) {
  const cudaError_t status = cudaEventQuery(event);
  if (status == cudaErrorNotReady) {
    static_cast<void>(cudaGetLastError());  // or the next launcher would take it for its own
  } else {
    C10_CUDA_CHECK(status);
  }
  return status == cudaSuccess;
}

std::vector<SlotRecord*> SlotPool::take(c10::DeviceIndex device, size_t count) {
  DeviceSlots& own = devices_.at(device);
  const std::lock_guard lock(own.mutex);
  while (own.unused.size() < count) grow(device);
  std::vector<SlotRecord*> taken(own.unused.end() - static_cast<ptrdiff_t>(count),
                                 own.unused.end());
  own.unused.resize(own.unused.size() - count);
  return taken;
}

void SlotPool::give_back(SlotRecord& record) {
  DeviceSlots& own = devices_[record.device];
  const std::lock_guard lock(own.mutex);
  own.unused.push_back(&record);
}

void SlotPool::reset(SlotRecord& record) {
  record.lower();
  zero(record.device, record.slot.flags, sizeof(kernels::FailureFlags));
}

void SlotPool::reset_captured(SlotRecord& record) {
  // The flag goes first. A replay could otherwise claim the failure flag and report in between, and
  // leave a claimed failure flag with no flag, which would never report again.
  record.lower();
  zero(record.device, &record.slot.flags->claimed, sizeof(kernels::FailureFlags::claimed));
}

void SlotPool::grow(c10::DeviceIndex device) {
  const c10::cuda::CUDAGuard on_device(device);
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  watch_device(device);
  DeviceSlots& own = devices_[device];
  // These come first, since they make room for the rest.
  kernels::FailureFlags* flags = allocate_flags(device);
  if (own.side_stream == nullptr) {
    C10_CUDA_CHECK(cudaStreamCreateWithFlags(&own.side_stream, cudaStreamNonBlocking));
  }
  zero(device, flags, kSlotsPerAllocation * sizeof(*flags));
  uint32_t* process_flag = shared_process_flag();
  auto* reports = allocate_mapped<kernels::FaultReport>(kSlotsPerAllocation);
  for (int i = 0; i < kSlotsPerAllocation; ++i) {
    cudaEvent_t finished = nullptr;
    C10_CUDA_CHECK(cudaEventCreateWithFlags(&finished, cudaEventDisableTiming));
    own.records.push_back(
        {{flags + i, reports + i, process_flag}, finished, device, {.device = c10::kCPU}});
    own.unused.push_back(&own.records.back());
  }
}

// Two devices may race to allocate it. The loser's word stays, as freeing it would wait.
uint32_t* SlotPool::shared_process_flag() {
  uint32_t* none = nullptr;
  if (!is_in_use() && process_flag_.compare_exchange_strong(none, allocate_mapped<uint32_t>(1))) {
    on_first_use_();
  }
  return process_flag_;
}

void SlotPool::zero(c10::DeviceIndex device, void* memory, size_t bytes) {
  const c10::cuda::CUDAGuard on_device(device);
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  cudaStream_t stream = devices_[device].side_stream;
  C10_CUDA_CHECK(cudaMemsetAsync(memory, 0, bytes, stream));
  C10_CUDA_CHECK(cudaStreamSynchronize(stream));
}

}  // namespace surefoot::backend
