#include "backend/faults/foreign/dead_context.h"

#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAMacros.h>
#include <c10/util/CallOnce.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <exception>

#include "backend/faults/foreign/culprit.h"

namespace surefoot::backend {
namespace {

// The errors with which a kernel kills its context.
constexpr std::array kDeadlyErrors{
    cudaErrorIllegalAddress,      cudaErrorLaunchTimeout,      cudaErrorAssert,
    cudaErrorHardwareStackError,  cudaErrorIllegalInstruction, cudaErrorMisalignedAddress,
    cudaErrorInvalidAddressSpace, cudaErrorInvalidPc,          cudaErrorLaunchFailure};

std::array<std::atomic<bool>, C10_COMPILE_TIME_MAX_GPUS> is_watched{};
std::atomic<bool> has_reported_death{false};
std::terminate_handler outer_terminate_handler = nullptr;

[[maybe_unused]] const int watch_fork_status = pthread_atfork(nullptr, nullptr, [] {
  for (std::atomic<bool>& each : is_watched) each = false;
});

// With the runtime's own calls, since c10's throw or warn on a dead context. Torch captures nothing
// on the stream that it asks.
cudaError_t status_of(c10::DeviceIndex device) {
  const cudaError_t earlier = cudaPeekAtLastError();
  cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
  cudaThreadExchangeStreamCaptureMode(&mode);
  c10::DeviceIndex outer = device;
  c10::cuda::GetDevice(&outer);
  if (outer != device) cudaSetDevice(device);
  const cudaError_t status = cudaStreamQuery(cudaStreamPerThread);
  if (outer != device) c10::cuda::MaybeSetDevice(outer);
  cudaThreadExchangeStreamCaptureMode(&mode);
  if (earlier == cudaSuccess) cudaGetLastError();
  return status;
}

// NCCL's watchdog and torch's destructors end the process this way, before any exit hook.
[[noreturn]] void report_and_terminate() {
  report_dead_context();
  if (outer_terminate_handler != nullptr) outer_terminate_handler();
  std::abort();
}

}  // namespace

void watch_device(c10::DeviceIndex device) {
  if (is_watched.at(device).load(std::memory_order_relaxed)) return;
  is_watched[device] = true;
  static c10::once_flag is_first;
  c10::call_once(is_first,
                 [] { outer_terminate_handler = std::set_terminate(report_and_terminate); });
}

bool report_dead_context() noexcept try {
  cudaError_t cause = cudaSuccess;
  std::vector<c10::DeviceIndex> dead;
  for (size_t i = 0; i < is_watched.size(); ++i) {
    if (!is_watched[i]) continue;
    const auto device = static_cast<c10::DeviceIndex>(i);
    if (const cudaError_t status = status_of(device); std::ranges::count(kDeadlyErrors, status)) {
      cause = status;
      dead.push_back(device);
    }
  }
  if (dead.empty()) return false;
  if (!has_reported_death.exchange(true)) {
    std::vector<ForeignCall> calls = recent_foreign_calls();
    std::erase_if(calls, [&](const auto& call) { return !std::ranges::count(dead, call.device); });
    std::fputs(describe_death(cudaGetErrorString(cause), calls).c_str(), stderr);
  }
  return true;
} catch (const std::exception&) {  // the program's own error matters more
  return false;
}

}  // namespace surefoot::backend
