#include "runtime/runtime.h"

#include <pthread.h>

#include <charconv>
#include <cstdlib>
#include <memory>
#include <utility>

#include "machine/card.h"
#include "machine/meter.h"

namespace surefoot::simulator {
namespace {

constexpr uint64_t kMaxDevices = 16;

uint64_t read_setting(const char* name, uint64_t fallback, uint64_t maximum) {
  const char* setting = std::getenv(name);
  if (setting == nullptr || *setting == '\0') return fallback;
  const std::string_view text = setting;
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || *end != '\0' || value > maximum) {
    report(Error(cudaErrorInvalidValue,
                 concat(name, " is `", text, "`, but must be an integer from 0 to ", maximum)));
    std::_Exit(EXIT_FAILURE);
  }
  return value;
}

// CUDA registers an exit handler as it starts, which takes pinned memory away with the context.
void shut_down() {
  const std::scoped_lock lock(runtime().mutex);
  runtime().memory.poison_pinned();
}

}  // namespace

ThreadState& this_thread() {
  static thread_local ThreadState state;
  return state;
}

Runtime& runtime() {
  static auto* state = new Runtime;
  return *state;
}

void Ledger::add(std::string_view name, const Counts& counts, const Profile& profile) {
  if (!counting) return;
  totals += counts;
  launches.push_back({std::string(name), counts, profile});
}

Runtime::Runtime()
    : num_devices(static_cast<int>(read_setting("SUREFOOT_SIM_DEVICES", 2, kMaxDevices))),
      has_old_driver(read_setting("SUREFOOT_SIM_OLD_DRIVER", 0, 1) != 0),
      has_context(num_devices),
      streams(num_devices),
      shuffle_seed(read_setting("SUREFOOT_SIM_SHUFFLE", 0, UINT64_MAX)) {
  card();  // so that a wrong name is reported at once
  streams.lazy = read_setting("SUREFOOT_SIM_LAZY", 0, 1) != 0;
  if (const char* kernels = std::getenv("SUREFOOT_SIM_RACE_CHECK")) race_check = kernels;
  // A child must not inherit a lock that another thread holds, and cannot unlock its parent's.
  pthread_atfork([] { runtime().mutex.lock(); }, [] { runtime().mutex.unlock(); },
                 [] { std::construct_at(&runtime().mutex); });
}

void Runtime::enqueue(Stream& stream, Work work) {
  just_waited_for = nullptr;
  captures.check_implicit_wait(stream);
  if (Capture* capture = captures.of(stream)) {
    capture->add(stream, std::move(work));
  } else {
    streams.submit(stream, std::move(work));
  }
}

void Runtime::wait_for(Stream& stream) {
  if (Capture* capture = captures.of(stream)) capture->refuse(cudaErrorStreamCaptureUnsupported);
  captures.check_implicit_wait(stream);
  check_unsafe_call();
  if (std::exchange(just_waited_for, nullptr) != &stream) count_host_wait();
  streams.submit(stream, nullptr);  // picks up what a default stream implicitly waits for
  streams.run_until(stream.end());
  check_alive();
}

void Runtime::count_host_wait() {
  if (ledger.counting) ++ledger.totals.host_waits;
}

void Runtime::check_device(int device) const {
  if (num_devices == 0) throw Error(cudaErrorNoDevice);
  if (device < 0 || device >= num_devices) throw Error(cudaErrorInvalidDevice);
}

void Runtime::check_alive() const {
  if (streams.sticky_error != cudaSuccess) throw Error(streams.sticky_error);
}

void Runtime::make_current(int device) {
  check_device(device);
  [[maybe_unused]] static const int status = std::atexit(shut_down);
  has_context[device] = true;
  this_thread().device = device;
  this_thread().has_context = true;
}

}  // namespace surefoot::simulator
