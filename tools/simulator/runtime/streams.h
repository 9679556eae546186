// Streams, and the order in which their work runs.
#pragma once

#include <driver_types.h>

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <unordered_map>
#include <vector>

namespace surefoot::simulator {

using Work = std::function<void()>;

struct Stream;

// A point in a stream: reached once `position` pieces of its work have run.
struct Marker {
  Stream* stream = nullptr;  // null for a point that has always been reached
  uint64_t position = 0;

  bool reached() const;
};

struct Stream {
  struct Item {
    Work work;
    std::vector<Marker> after;
  };

  int device = 0;
  unsigned flags = cudaStreamDefault;
  int priority = 0;
  bool is_legacy = false;  // the device's default stream
  bool destroyed = false;

  std::deque<Item> queue;
  uint64_t completed = 0;
  int fruitless_queries = 0;

  Marker end() { return {this, completed + queue.size()}; }
  // Whether the default stream and this one wait for each other.
  bool is_blocking() const { return (flags & cudaStreamNonBlocking) == 0; }
};

class Streams {
 public:
  explicit Streams(int num_devices);

  cudaStream_t create(int device, unsigned flags, int priority);
  // Null and the other special handles name the default stream of `device`.
  Stream& get(cudaStream_t handle, int device);

  // Runs the work now or, in lazy mode, when something waits for it.
  void submit(Stream& stream, Work work, Marker after = {});

  // Runs no more than reaching the marker needs.
  void run_until(Marker marker);
  // Whether the marker has been reached. Asking often enough reaches it, so that polling ends.
  bool query(Marker marker);
  // A negative device means all of them.
  void run_all(int device = -1);

  bool lazy = false;

  // The first fault of any work. Later work is dropped, until a reset.
  cudaError_t sticky_error = cudaSuccess;

 private:
  void run(const Work& work);

  std::vector<Stream> legacy_;
  // Never erased, because markers may outlive cudaStreamDestroy.
  std::unordered_map<cudaStream_t, std::unique_ptr<Stream>> created_;
  std::vector<Stream*> busy_;  // by when they were last given work
};

// Prints the error's message, if it has one.
void report(const std::exception& error);

}  // namespace surefoot::simulator
