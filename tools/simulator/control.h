// Controls the simulator from a test or a benchmark. The simulator is found at run time, so callers
// link nothing. On a real GPU `active()` is false, the setters do nothing and every count is zero.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace surefoot::simulator {

// A sector is 32 aligned bytes of global memory. docs/dev/simulator.md defines each figure.
struct Counts {
  uint64_t launches = 0;  // kernels, device-to-device copies and memsets
  uint64_t host_waits = 0;
  uint64_t instructions = 0;
  uint64_t dram_sectors = 0;
  uint64_t load_sectors = 0;
  uint64_t store_sectors = 0;  // stores and atomics
  uint64_t bank_conflicts = 0;
  double cost = 0;  // in sectors, summed over launches
};

// What else the time model needs to know about a kernel. docs/dev/time-model.md defines each
// figure.
struct Profile {
  uint64_t blocks = 0;
  uint64_t threads = 0;  // this and the next two are a block's resources
  uint64_t shared_bytes = 0;
  uint64_t registers = 0;
  uint64_t lines = 0;
  uint64_t fill_sectors = 0;
  uint64_t parameter_replays = 0;
  uint64_t double_instructions = 0;
  uint64_t hottest_atomics = 0;
  uint64_t path_instructions = 0;  // of each block's slowest warp, summed over blocks
  uint64_t longest_instructions = 0;
  double path_trips = 0;
  double longest_trips = 0;
};

struct KernelCounts {
  std::string name;  // demangled; "memcpy" or "memset" for those, which have no profile
  Counts counts;
  Profile profile{};
};

namespace detail {

template <class Result, class... Args>
Result call(const char* name, Args... args) {
  auto* function = reinterpret_cast<Result (*)(Args...)>(dlsym(RTLD_DEFAULT, name));
  return function != nullptr ? function(args...) : Result();
}

}  // namespace detail

inline bool active() { return dlsym(RTLD_DEFAULT, "surefoot_simulator_counts") != nullptr; }

// Zeroes the counts and starts counting, which slows memory instructions until `stop_counting`.
inline void reset_counts() { detail::call<void>("surefoot_simulator_reset_counts"); }

inline void stop_counting() { detail::call<void>("surefoot_simulator_stop_counting"); }

// The totals since the reset. Work that lazy mode has queued is run first.
inline Counts counts() {
  Counts totals;
  detail::call<void>("surefoot_simulator_counts", &totals);
  return totals;
}

// One row for each launch since the reset, in the order in which they ran.
inline std::vector<KernelCounts> kernels() {
  std::vector<KernelCounts> rows(counts().launches);
  for (size_t i = 0; i < rows.size(); ++i) {
    const auto* name = detail::call<const char*>("surefoot_simulator_kernel", i, &rows[i].counts);
    if (name != nullptr) rows[i].name = name;
    detail::call<void>("surefoot_simulator_profile", i, &rows[i].profile);
  }
  return rows;
}

// Checks the shared memory of the kernels whose names contain `kernels`. Empty is off.
inline void set_race_check(const char* kernels) {
  detail::call<void>("surefoot_simulator_set_race_check", kernels);
}

// Each setter below returns the setting that it replaced.

// Queues work on its stream until something waits for it.
inline bool set_lazy(bool lazy) { return detail::call<bool>("surefoot_simulator_set_lazy", lazy); }

// Interleaves blocks and warps in an order drawn from `seed`. Zero runs them in order.
inline uint64_t set_shuffle(uint64_t seed) {
  return detail::call<uint64_t>("surefoot_simulator_set_shuffle", seed);
}

// With false, kernel launches return at once and do nothing, so that host code can be timed.
// So do memsets and device-to-device copies of over 1 MiB. The counts still list each launch, with
// its name and its grid.
inline bool set_launches_run(bool run) {
  return detail::call<bool>("surefoot_simulator_set_launches_run", run);
}

}  // namespace surefoot::simulator
