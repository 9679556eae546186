// pad_stack beside pad_sequence, on one thread as in a loader's worker.

#include "bench/host.h"

#include <ATen/Parallel.h>
#include <ATen/ops/pad_sequence.h>
#include <benchmark/benchmark.h>

#include "bench/own_ops.h"
#include "bench/workload.h"

namespace surefoot::bench {
namespace {

constexpr int kRepetitions = 9;
constexpr double kSecondsEach = 0.03;

// 64 sequences of 50 to 399 steps.
Problem padded(Tensor (*sequence)(int64_t length)) {
  Inputs inputs(64);
  for (Tensor& input : inputs) input = sequence(50 + uniform(1, 350).item<int64_t>());
  return {inputs, 0, [](const Inputs& in) { return at::pad_sequence(in, true, -1); },
          [](const Inputs& in) { return call_own_op("surefoot::pad_stack", in, -1); }};
}

Problem pad_features(Shape& /*shape*/) {
  return padded([](int64_t length) { return data({length, 80}); });
}

Problem pad_tokens(Shape& /*shape*/) {
  return padded([](int64_t length) { return uniform(length, 50000); });
}

void time_on_host(benchmark::State& state, const Workload& workload, bool is_stock) {
  const Problem problem = make_seeded(workload, 1);
  const Call& call = is_stock ? problem.call : problem.surefoot_call;
  if (!call(problem.inputs).equal(problem.call(problem.inputs))) {
    return state.SkipWithError("the result differs from pad_sequence's");
  }
  const int threads = at::get_num_threads();
  at::set_num_threads(1);
  for ([[maybe_unused]] auto iteration : state) benchmark::DoNotOptimize(call(problem.inputs));
  at::set_num_threads(threads);
}

}  // namespace

void register_host_benchmarks() {
  for (const Workload workload :
       {Workload{"pad_features", pad_features}, {"pad_tokens", pad_tokens}}) {
    for (const bool is_stock : {true, false}) {
      const std::string name = c10::str("host/", workload.name, is_stock ? "/stock" : "/surefoot");
      benchmark::RegisterBenchmark(name.c_str(), time_on_host, workload, is_stock)
          ->Unit(benchmark::kMicrosecond)
          ->MinTime(kSecondsEach)
          ->Repetitions(kRepetitions)
          ->ReportAggregatesOnly();
    }
  }
}

}  // namespace surefoot::bench
