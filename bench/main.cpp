// Surefoot beside stock CUDA, in one process. A benchmark is named family/workload/side,
// and the sweep's variants of a workload are workload~1, workload~2 and so on.
//
// On a GPU it times, and on the simulator it counts. Besides Google Benchmark's flags:
//   --scale=N    multiplies the sizes: 32 when timing, and 1 when counting
//   --samples=N  how many times make a median
//   --timed      takes the timing path on the simulator too, to test it

#include <c10/cuda/CUDAException.h>
#include <torch/version.h>

#include <charconv>
#include <iostream>
#include <string>

#include "bench/host.h"
#include "bench/measure.h"
#include "tools/simulator/control.h"

namespace surefoot::bench {
namespace {

constexpr int64_t kTimedScale = 32;
constexpr int kSamples = 31;
constexpr int kVariants = 4;

bool has_failed = false;

Settings parse(const std::vector<std::string>& flags) {
  Settings settings{.timed = !simulator::active(), .scale = 0, .samples = kSamples};
  for (const std::string& flag : flags) {
    const auto value = [&] {
      int number = 0;
      std::from_chars(flag.data() + flag.find('=') + 1, flag.data() + flag.size(), number);
      TORCH_CHECK(number > 0, flag, " needs a positive number");
      return number;
    };
    if (flag.starts_with("--scale=")) {
      settings.scale = value();
    } else if (flag.starts_with("--samples=")) {
      settings.samples = value();
    } else {
      TORCH_CHECK(flag == "--timed", "unknown flag ", flag);
      settings.timed = true;
    }
  }
  if (settings.scale == 0) settings.scale = settings.timed ? kTimedScale : 1;
  return settings;
}

void run(benchmark::State& state, const Entry& entry, const Settings& settings) {
  try {
    measure(state, entry, settings);
  } catch (const c10::Error& error) {
    has_failed = true;
    state.SkipWithError(error.what_without_backtrace());
  }
}

void register_side(const std::string& name, const Entry& entry, const Settings& settings) {
  benchmark::RegisterBenchmark(name.c_str(), run, entry, settings)
      ->UseManualTime()
      ->Unit(benchmark::kMicrosecond)
      ->Iterations(settings.timed ? settings.samples : 1);
}

void register_family(const std::string& family, const std::vector<Workload>& workloads,
                     const Settings& settings) {
  const bool is_small = family == "small";
  for (const Workload& workload : workloads) {
    const std::string name = c10::str(family, "/", workload.name);
    register_side(name + "/stock", {workload, std::nullopt, is_small}, settings);
    register_side(name + "/deferred", {workload, Mode::kDeferred, is_small}, settings);
    register_side(name + "/strict", {workload, Mode::kStrict, is_small}, settings);
    for (int variant = 1; variant <= kVariants && !is_small; ++variant) {
      const Workload varied{workload.name, workload.make, variant};
      register_side(c10::str(name, "~", variant, "/stock"), {varied, std::nullopt}, settings);
      register_side(c10::str(name, "~", variant, "/deferred"), {varied, Mode::kDeferred}, settings);
    }
  }
}

void describe_run(const Settings& settings) {
  cudaDeviceProp device{};
  C10_CUDA_CHECK(cudaGetDeviceProperties(&device, 0));
  benchmark::AddCustomContext("device", simulator::active() ? "simulator" : device.name);
  benchmark::AddCustomContext("method", settings.timed ? "timed" : "counted");
  benchmark::AddCustomContext("scale", std::to_string(settings.scale));
  benchmark::AddCustomContext("torch", TORCH_VERSION);
}

int run_all(const Settings& settings) {
  describe_run(settings);
  register_family("indexing", indexing_workloads(), settings);
  register_family("stacking", stacking_workloads(), settings);
  register_family("pooling", pooling_workloads(), settings);
  register_family("segments", segment_workloads(), settings);
  register_family("small", small_workloads(), settings);
  register_host_benchmarks();
  return benchmark::RunSpecifiedBenchmarks() == 0 || has_failed ? 1 : 0;
}

}  // namespace
}  // namespace surefoot::bench

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  return surefoot::bench::run_all(surefoot::bench::parse({argv + 1, argv + argc}));
} catch (const c10::Error& error) {
  std::cerr << error.what_without_backtrace() << '\n';
  return 2;
}
