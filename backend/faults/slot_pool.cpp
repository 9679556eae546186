#include "backend/faults/slot_pool.h"

#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>

#include <cstring>

namespace surefoot::backend {
namespace {

// Growth is rare: the driver's launch queue bounds the number of calls in flight.
constexpr int kSlotsPerGrowth = 256;

}  // namespace

void* allocate_mapped(size_t bytes) {
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  void* memory = nullptr;
  C10_CUDA_CHECK(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped | cudaHostAllocPortable));
  return std::memset(memory, 0, bytes);
}

Slot* SlotPool::take() {
  if (is_exhausted()) grow();
  Slot* slot = free_.back();
  free_.pop_back();
  return slot;
}

void SlotPool::wipe(Slot* slot) {
  if (!slot->is_raised()) return;
  zero(slot->channel.latch, sizeof(kernels::FaultLatch));
  std::atomic_ref(slot->channel.report->raised).store(0, std::memory_order_release);
}

void SlotPool::grow() {
  const c10::cuda::CUDAGuard on_device(device_);
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  if (side_stream_ == nullptr) {
    C10_CUDA_CHECK(cudaStreamCreateWithPriority(&side_stream_, cudaStreamNonBlocking, 0));
  }
  // Not from PyTorch's allocator, which would tie the memory to a graph's private pool.
  kernels::FaultLatch* latches = nullptr;
  C10_CUDA_CHECK(cudaMalloc(&latches, kSlotsPerGrowth * sizeof(*latches)));
  zero(latches, kSlotsPerGrowth * sizeof(*latches));
  auto* reports = static_cast<kernels::FaultReport*>(
      allocate_mapped(kSlotsPerGrowth * sizeof(kernels::FaultReport)));
  for (int i = 0; i < kSlotsPerGrowth; ++i) {
    cudaEvent_t finished = nullptr;
    C10_CUDA_CHECK(cudaEventCreateWithFlags(&finished, cudaEventDisableTiming));
    free_.push_back(&slots_.emplace_back(Slot{{latches + i, reports + i, alarm_}, finished}));
  }
}

void SlotPool::zero(void* device_memory, size_t bytes) {
  const c10::cuda::CUDAGuard on_device(device_);
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  C10_CUDA_CHECK(cudaMemsetAsync(device_memory, 0, bytes, side_stream_));
  C10_CUDA_CHECK(cudaStreamSynchronize(side_stream_));
}

}  // namespace surefoot::backend
