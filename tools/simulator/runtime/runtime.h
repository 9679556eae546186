// The state behind the API, and the frame that every entry point runs in.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <new>
#include <string>
#include <string_view>
#include <vector>

#include "control.h"
#include "machine/address_space.h"
#include "machine/error.h"
#include "machine/sectors.h"
#include "runtime/capture.h"
#include "runtime/registry.h"
#include "runtime/streams.h"

#define SUREFOOT_EXPORT extern "C" [[gnu::visibility("default")]]

namespace surefoot::simulator {

// On every card, so that offsets past 32 bits can be tested on each.
constexpr size_t kDeviceMemoryBytes = size_t{80} << 30;

struct ThreadState {
  int device = 0;
  bool has_context = false;
  cudaError_t last_error = cudaSuccess;
  cudaStreamCaptureMode capture_mode = cudaStreamCaptureModeGlobal;
};

ThreadState& this_thread();

// What has been counted since the last reset.
struct Ledger {
  void add(std::string_view name, const Counts& counts, const Profile& profile = {});

  bool counting = false;
  Counts totals;
  std::vector<KernelCounts> launches;
  L2Contents l2;
};

// One lock guards it all, and kernels run under that lock on the thread that needs their results.
struct Runtime {
  Runtime();

  Stream& stream(cudaStream_t handle) { return streams.get(handle, this_thread().device); }
  // Adds work to the stream, or to the graph that the stream is capturing.
  void enqueue(Stream& stream, Work work);
  // Blocks the host until the stream is idle.
  void wait_for(Stream& stream);
  void count_host_wait();
  void check_unsafe_call() { captures.check_unsafe_call(this_thread().capture_mode); }
  void check_device(int device) const;
  void check_alive() const;
  void make_current(int device);

  std::recursive_mutex mutex;
  const int num_devices;
  const bool has_old_driver;      // CUDA 12.0's
  std::vector<bool> has_context;  // by device
  AddressSpace memory;
  Registry registry{memory};
  Streams streams;
  Captures captures;
  Ledger ledger;
  uint64_t shuffle_seed;
  std::string race_check;  // a part of the names of the kernels to check, or empty
  bool launches_run = true;
  // A copy to pageable memory waits, and the wait that usually follows it is not a second one.
  const Stream* just_waited_for = nullptr;
};

// Never destroyed: static destructors and other threads call CUDA while the process exits.
Runtime& runtime();

// Runs `body(runtime)` under the lock, and turns an Error into the result and the last error.
template <class Body>
cudaError_t api_call(Body body) {
  Runtime& state = runtime();
  const std::scoped_lock lock(state.mutex);
  try {
    body(state);
    return cudaSuccess;
  } catch (const Error& error) {
    report(error);
    return this_thread().last_error = error.code;
  } catch (const std::bad_alloc&) {
    return this_thread().last_error = cudaErrorMemoryAllocation;
  }
}

// The same for a call that needs a working context, which a kernel's fault takes away.
template <class Body>
cudaError_t context_call(Body body) {
  return api_call([&](Runtime& state) {
    state.check_alive();
    state.make_current(this_thread().device);
    body(state);
  });
}

}  // namespace surefoot::simulator
