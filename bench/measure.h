// Runs one side of one workload: checks it, then counts or times it.
#pragma once

#include <benchmark/benchmark.h>

#include <optional>

#include "bench/workload.h"
#include "surefoot/surefoot.h"

namespace surefoot::bench {

struct Settings {
  bool timed;
  int64_t scale;
  int samples;
};

struct Entry {
  Workload workload;
  std::optional<Mode> mode;  // empty for stock
  bool is_launch_bound;
};

// Reports through the state's counters. Throws if Surefoot's result is wrong, or was not its own.
void measure(benchmark::State& state, const Entry& entry, const Settings& settings);

}  // namespace surefoot::bench
