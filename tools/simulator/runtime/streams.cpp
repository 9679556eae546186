#include "runtime/streams.h"

#include <cstdio>
#include <utility>

#include "machine/error.h"

namespace surefoot::simulator {
namespace {

constexpr int kQueriesUntilReady = 16;

}  // namespace

void report(const std::exception& error) {
  if (*error.what() != '\0') std::fprintf(stderr, "surefoot simulator: %s\n", error.what());
}

bool Marker::reached() const { return stream == nullptr || stream->completed >= position; }

Streams::Streams(int num_devices) : legacy_(num_devices) {
  for (int device = 0; device < num_devices; ++device) {
    legacy_[device].device = device;
    legacy_[device].is_legacy = true;
  }
}

cudaStream_t Streams::create(int device, unsigned flags, int priority) {
  auto stream = std::make_unique<Stream>();
  stream->device = device;
  stream->flags = flags;
  stream->priority = priority;
  auto* handle = reinterpret_cast<cudaStream_t>(stream.get());
  created_.emplace(handle, std::move(stream));
  return handle;
}

Stream& Streams::get(cudaStream_t handle, int device) {
  if (handle == nullptr || handle == cudaStreamLegacy || handle == cudaStreamPerThread) {
    return legacy_.at(device);
  }
  const auto found = created_.find(handle);
  if (found == created_.end() || found->second->destroyed) {
    throw Error(cudaErrorInvalidResourceHandle);
  }
  return *found->second;
}

void Streams::submit(Stream& stream, Work work, Marker after) {
  if (!lazy) {
    run(work);
    return;
  }
  std::erase_if(busy_,
                [&](const Stream* other) { return other == &stream || other->queue.empty(); });
  Stream::Item item{std::move(work), {after}};
  for (Stream* other : busy_) {
    if (other->device == stream.device && other->is_legacy != stream.is_legacy &&
        other->is_blocking() && stream.is_blocking()) {
      item.after.push_back(other->end());
    }
  }
  stream.queue.push_back(std::move(item));
  busy_.push_back(&stream);
}

void Streams::run_until(Marker marker) {
  while (!marker.reached()) {
    Stream& stream = *marker.stream;
    const Stream::Item item = std::move(stream.queue.front());
    for (const Marker dependency : item.after) run_until(dependency);
    run(item.work);
    stream.queue.pop_front();
    ++stream.completed;
    stream.fruitless_queries = 0;
  }
}

bool Streams::query(Marker marker) {
  if (!marker.reached() && ++marker.stream->fruitless_queries >= kQueriesUntilReady) {
    run_until(marker);
  }
  return marker.reached();
}

// The stream that was given work last goes first: that is the order which a missing wait breaks.
void Streams::run_all(int device) {
  for (auto stream = busy_.rbegin(); stream != busy_.rend(); ++stream) {
    if (device < 0 || (*stream)->device == device) run_until((*stream)->end());
  }
}

void Streams::run(const Work& work) {
  if (sticky_error != cudaSuccess || !work) return;
  try {
    work();
  } catch (const Error& error) {
    report(error);
    sticky_error = error.code;
  }
}

}  // namespace surefoot::simulator
