#include "runtime/capture.h"

#include <algorithm>
#include <utility>

#include "machine/error.h"

namespace surefoot::simulator {

void Capture::add(const Stream& stream, Work work) {
  if (invalidated) throw Error(cudaErrorStreamCaptureInvalidated);
  graph->nodes.push_back(std::move(work));
  ++members[&stream][&stream];
}

void Capture::join(const Stream& stream, const Progress& point) {
  Progress& seen = members[&stream];
  for (const auto& [other, count] : point) seen[other] = std::max(seen[other], count);
}

void Capture::refuse(cudaError_t code) {
  invalidated = true;
  throw Error(code);
}

void Captures::begin(const Stream& stream, cudaStreamCaptureMode mode) {
  if (stream.is_legacy) throw Error(cudaErrorStreamCaptureUnsupported);
  if (of(stream) != nullptr) throw Error(cudaErrorIllegalState);
  active_.push_back({next_id_++,
                     mode,
                     std::this_thread::get_id(),
                     &stream,
                     std::make_unique<Graph>(),
                     {{&stream, {}}}});
}

std::unique_ptr<Graph> Captures::end(const Stream& stream) {
  Capture* active = of(stream);
  if (active == nullptr) throw Error(cudaErrorIllegalState);
  if (active->origin != &stream) active->refuse(cudaErrorStreamCaptureUnmatched);
  if (active->mode != cudaStreamCaptureModeRelaxed &&
      active->thread != std::this_thread::get_id()) {
    active->refuse(cudaErrorStreamCaptureWrongThread);
  }
  Capture capture = std::move(*active);
  active_.erase(active_.begin() + (active - active_.data()));

  if (capture.invalidated) throw Error(cudaErrorStreamCaptureInvalidated);
  for (auto& [member, seen] : capture.members) {
    if (capture.members[&stream][member] < seen[member])
      throw Error(cudaErrorStreamCaptureUnjoined);
  }
  return std::move(capture.graph);
}

Capture* Captures::of(const Stream& stream) {
  const auto found = std::ranges::find_if(
      active_, [&](const Capture& capture) { return capture.members.contains(&stream); });
  return found != active_.end() ? &*found : nullptr;
}

Capture* Captures::with_id(uint64_t id) {
  const auto found = std::ranges::find(active_, id, &Capture::id);
  return found != active_.end() ? &*found : nullptr;
}

void Captures::check_unsafe_call(cudaStreamCaptureMode thread_mode) {
  if (thread_mode == cudaStreamCaptureModeRelaxed) return;
  for (Capture& capture : active_) {
    const bool forbids = capture.thread == std::this_thread::get_id()
                             ? capture.mode != cudaStreamCaptureModeRelaxed
                             : capture.mode == cudaStreamCaptureModeGlobal &&
                                   thread_mode == cudaStreamCaptureModeGlobal;
    if (forbids) capture.refuse(cudaErrorStreamCaptureUnsupported);
  }
}

void Captures::check_device_wait(int device) {
  for (Capture& capture : active_) {
    if (capture.origin->device == device) capture.refuse(cudaErrorStreamCaptureUnsupported);
  }
}

void Captures::check_implicit_wait(const Stream& stream) {
  if (!stream.is_legacy) return;
  for (Capture& capture : active_) {
    for (const auto& [member, seen] : capture.members) {
      if (member->is_blocking() && member->device == stream.device) {
        capture.refuse(cudaErrorStreamCaptureImplicit);
      }
    }
  }
}

}  // namespace surefoot::simulator
