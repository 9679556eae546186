// pad_stack beside pad_sequence, on one thread as in a loader's worker; and what
// Surefoot adds to a call while it is off.

#include "bench/host.h"

#include <ATen/Parallel.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/index.h>
#include <ATen/ops/pad_sequence.h>
#include <benchmark/benchmark.h>

#include <chrono>

#include "bench/own_ops.h"
#include "bench/stopwatch.h"
#include "bench/workload.h"
#include "tools/simulator/control.h"

namespace surefoot::bench {
namespace {

constexpr int kRepetitions = 9;
constexpr double kSecondsEach = 0.03;
constexpr int kPairs = 2001;
constexpr int kCallsPerSample = 20;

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

using Redispatch = std::function<void(c10::DispatchKeySet)>;

double nanoseconds(const Redispatch& call, c10::DispatchKeySet keys) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < kCallsPerSample; ++i) call(keys);
  const std::chrono::duration<double, std::nano> spent = std::chrono::steady_clock::now() - start;
  return spent.count() / kCallsPerSample;
}

// Enters the dispatcher at Surefoot's key, and just below it. The difference is far smaller than a
// busy machine's drift, so it is taken within each of many short pairs.
void time_key_off(benchmark::State& state, const Redispatch& call) {
  const c10::DispatchKeySet stock(c10::DispatchKey::CUDA);
  const bool launches_ran = simulator::set_launches_run(false);
  std::vector<double> direct;
  std::vector<double> added;
  for ([[maybe_unused]] auto iteration : state) {
    direct.push_back(nanoseconds(call, stock));
    added.push_back(nanoseconds(call, stock.add(c10::DispatchKey::BackendSelect)) - direct.back());
  }
  simulator::set_launches_run(launches_ran);
  state.counters["direct_ns"] = median(direct);
  state.counters["added_ns"] = median(added);
}

void index_key_off(benchmark::State& state) {
  const Tensor x = data({80, 4}).cuda();
  const auto idx = subscripts(uniform(57, 80).cuda());
  time_key_off(state, [&](auto keys) { at::_ops::index_Tensor::redispatch(keys, x, idx); });
}

void cat_key_off(benchmark::State& state) {
  const Inputs parts{data({8, 15, 64}).cuda(), data({8, 1, 64}).cuda()};
  time_key_off(state, [&](auto keys) { at::_ops::cat::redispatch(keys, parts, 1); });
}

void pool_key_off(benchmark::State& state) {
  const Tensor x = data({1, 16, 8, 8}).cuda();
  time_key_off(state, [&](auto keys) {
    at::_ops::avg_pool2d::redispatch(keys, x, 2, 2, 0, /*ceil_mode=*/false,
                                     /*count_include_pad=*/true, {});
  });
}

}  // namespace

void register_host_benchmarks() {
  if (simulator::active()) {
    benchmark::RegisterBenchmark("key_off/index/both", index_key_off)->Iterations(kPairs);
    benchmark::RegisterBenchmark("key_off/cat/both", cat_key_off)->Iterations(kPairs);
    benchmark::RegisterBenchmark("key_off/avg_pool2d/both", pool_key_off)->Iterations(kPairs);
  }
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
