// Streams and events.
#include <algorithm>
#include <chrono>
#include <memory>

#include "runtime/runtime.h"

namespace surefoot::simulator {
namespace {

constexpr int kHighestPriority = -5;

using Clock = std::chrono::steady_clock;

struct Event {
  int device;
  unsigned flags;

  // The rest describes the last time that it was recorded.
  Marker marker{};
  std::shared_ptr<Clock::time_point> time{};
  uint64_t capture_id = 0;
  Progress captured_point{};
};

Event& event_of(cudaEvent_t handle) {
  if (handle == nullptr) throw Error(cudaErrorInvalidResourceHandle);
  return *reinterpret_cast<Event*>(handle);
}

// The marker that the host may wait for or poll.
Marker observable(Runtime& state, cudaEvent_t handle) {
  const Event& event = event_of(handle);
  if (Capture* capture = state.captures.with_id(event.capture_id)) {
    capture->refuse(cudaErrorCapturedEvent);
  }
  if (event.capture_id != 0) throw Error(cudaErrorInvalidValue);
  state.check_unsafe_call();
  return event.marker;
}

// Not being ready is an answer, and does not become the last error.
template <class FindMarker>
cudaError_t query(FindMarker find_marker) {
  bool ready = false;
  const cudaError_t error = context_call([&](Runtime& state) {
    ready = state.streams.query(find_marker(state));
    state.check_alive();
  });
  return error == cudaSuccess && !ready ? cudaErrorNotReady : error;
}

}  // namespace

SUREFOOT_EXPORT cudaError_t cudaDeviceGetStreamPriorityRange(int* lowest, int* highest) {
  if (lowest != nullptr) *lowest = 0;
  if (highest != nullptr) *highest = kHighestPriority;
  return cudaSuccess;
}

SUREFOOT_EXPORT cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags,
                                                         int priority) {
  return context_call([&](Runtime& state) {
    *stream = state.streams.create(this_thread().device, flags,
                                   std::clamp(priority, kHighestPriority, 0));
  });
}

SUREFOOT_EXPORT cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, 0);
}

SUREFOOT_EXPORT cudaError_t cudaStreamCreate(cudaStream_t* stream) {
  return cudaStreamCreateWithPriority(stream, cudaStreamDefault, 0);
}

SUREFOOT_EXPORT cudaError_t cudaStreamDestroy(cudaStream_t handle) {
  return api_call([&](Runtime& state) {
    Stream& stream = state.stream(handle);
    if (stream.is_legacy) throw Error(cudaErrorInvalidResourceHandle);
    stream.destroyed = true;
  });
}

SUREFOOT_EXPORT cudaError_t cudaStreamGetPriority(cudaStream_t stream, int* priority) {
  return api_call([&](Runtime& state) { *priority = state.stream(stream).priority; });
}

SUREFOOT_EXPORT cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned* flags) {
  return api_call([&](Runtime& state) { *flags = state.stream(stream).flags; });
}

SUREFOOT_EXPORT cudaError_t cudaStreamGetDevice(cudaStream_t stream, int* device) {
  return api_call([&](Runtime& state) { *device = state.stream(stream).device; });
}

SUREFOOT_EXPORT cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return context_call([&](Runtime& state) { state.wait_for(state.stream(stream)); });
}

SUREFOOT_EXPORT cudaError_t cudaStreamQuery(cudaStream_t handle) {
  return query([&](Runtime& state) {
    Stream& stream = state.stream(handle);
    if (Capture* capture = state.captures.of(stream)) {
      capture->refuse(cudaErrorStreamCaptureUnsupported);
    }
    state.check_unsafe_call();
    return stream.end();
  });
}

SUREFOOT_EXPORT cudaError_t cudaStreamWaitEvent(cudaStream_t handle, cudaEvent_t event_handle,
                                                unsigned flags) {
  return context_call([&](Runtime& state) {
    Stream& stream = state.stream(handle);
    const Event& event = event_of(event_handle);
    Capture* own = state.captures.of(stream);
    if (Capture* source = state.captures.with_id(event.capture_id)) {
      if (own != nullptr && own != source) own->refuse(cudaErrorStreamCaptureMerge);
      if (stream.is_legacy) source->refuse(cudaErrorStreamCaptureImplicit);
      source->join(stream, event.captured_point);
    } else if (own == nullptr) {
      state.streams.submit(stream, nullptr, event.marker);
    } else if (flags == cudaEventWaitExternal) {
      own->add(stream, [&state, marker = event.marker] { state.streams.run_until(marker); });
    } else if (event.marker.stream != nullptr) {
      own->refuse(cudaErrorStreamCaptureIsolation);
    }
  });
}

SUREFOOT_EXPORT cudaError_t cudaLaunchHostFunc(cudaStream_t stream, cudaHostFn_t function,
                                               void* data) {
  return context_call(
      [&](Runtime& state) { state.enqueue(state.stream(stream), [=] { function(data); }); });
}

SUREFOOT_EXPORT cudaError_t cudaStreamAddCallback(cudaStream_t stream,
                                                  cudaStreamCallback_t callback, void* data,
                                                  unsigned) {
  return context_call([&](Runtime& state) {
    state.enqueue(state.stream(stream), [=] { callback(stream, cudaSuccess, data); });
  });
}

SUREFOOT_EXPORT cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return context_call([&](Runtime&) {
    *event = reinterpret_cast<cudaEvent_t>(new Event{this_thread().device, flags});
  });
}

SUREFOOT_EXPORT cudaError_t cudaEventCreate(cudaEvent_t* event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

SUREFOOT_EXPORT cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return api_call([&](Runtime&) { delete &event_of(event); });
}

SUREFOOT_EXPORT cudaError_t cudaEventRecordWithFlags(cudaEvent_t event_handle, cudaStream_t handle,
                                                     unsigned flags) {
  return context_call([&](Runtime& state) {
    Stream& stream = state.stream(handle);
    Event& event = event_of(event_handle);
    if (event.device != stream.device) throw Error(cudaErrorInvalidResourceHandle);
    event = {event.device, event.flags};
    if (Capture* capture = state.captures.of(stream)) {
      if (flags == cudaEventRecordExternal) {
        throw Error(cudaErrorNotSupported, "a graph cannot record an external event");
      }
      event.capture_id = capture->id;
      event.captured_point = capture->members[&stream];
      return;
    }
    if ((event.flags & cudaEventDisableTiming) != 0) {
      state.enqueue(stream, nullptr);
    } else {
      event.time = std::make_shared<Clock::time_point>();
      state.enqueue(stream, [time = event.time] { *time = Clock::now(); });
    }
    event.marker = stream.end();
  });
}

SUREFOOT_EXPORT cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault);
}

SUREFOOT_EXPORT cudaError_t cudaEventQuery(cudaEvent_t event) {
  return query([&](Runtime& state) { return observable(state, event); });
}

SUREFOOT_EXPORT cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return context_call([&](Runtime& state) {
    state.streams.run_until(observable(state, event));
    state.count_host_wait();
    state.check_alive();
  });
}

// The time that the simulator took, which says nothing about a GPU.
SUREFOOT_EXPORT cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start_handle,
                                                 cudaEvent_t end_handle) {
  return context_call([&](Runtime&) {
    const Event& start = event_of(start_handle);
    const Event& end = event_of(end_handle);
    if (start.time == nullptr || end.time == nullptr) throw Error(cudaErrorInvalidResourceHandle);
    if (!start.marker.reached() || !end.marker.reached()) throw Error(cudaErrorNotReady);
    *milliseconds = std::chrono::duration<float, std::milli>(*end.time - *start.time).count();
  });
}

}  // namespace surefoot::simulator
