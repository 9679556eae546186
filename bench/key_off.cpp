// What Surefoot adds to a call while it is off. That is too little to time from Python.

#include <ATen/core/List.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/clone.h>
#include <ATen/ops/index.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <benchmark/benchmark.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <vector>

#include "tools/simulator/control.h"

namespace surefoot::bench {
namespace {

constexpr int kPairs = 2001;
constexpr int kCallsPerSample = 20;

using Redispatch = std::function<void(c10::DispatchKeySet)>;

double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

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
  const at::Tensor x = at::randn({80, 4}).cuda();
  const c10::List<std::optional<at::Tensor>> ids{at::randint(80, {57}, at::kLong).cuda()};
  time_key_off(state, [&](auto keys) { at::_ops::index_Tensor::redispatch(keys, x, ids); });
}

void cat_key_off(benchmark::State& state) {
  const std::vector parts{at::randn({8, 15, 64}).cuda(), at::randn({8, 1, 64}).cuda()};
  time_key_off(state, [&](auto keys) { at::_ops::cat::redispatch(keys, parts, 1); });
}

void pool_key_off(benchmark::State& state) {
  const at::Tensor x = at::randn({1, 16, 8, 8}).cuda();
  time_key_off(state, [&](auto keys) {
    at::_ops::avg_pool2d::redispatch(keys, x, 2, 2, 0, /*ceil_mode=*/false,
                                     /*count_include_pad=*/true, {});
  });
}

void clone_key_off(benchmark::State& state) {
  const at::Tensor x = at::randn({8, 15, 64}).cuda();
  time_key_off(state, [&](auto keys) { at::_ops::clone::redispatch(keys, x, {}); });
}

void contiguous_key_off(benchmark::State& state) {
  const at::Tensor x = at::randn({8, 15, 64}).cuda().transpose(0, 1);
  time_key_off(state, [&](auto keys) {
    at::_ops::clone::redispatch(keys, x, at::MemoryFormat::Contiguous);
  });
}

BENCHMARK(index_key_off)->Name("key_off/index")->Iterations(kPairs);
BENCHMARK(cat_key_off)->Name("key_off/cat")->Iterations(kPairs);
BENCHMARK(pool_key_off)->Name("key_off/avg_pool2d")->Iterations(kPairs);
BENCHMARK(clone_key_off)->Name("key_off/clone")->Iterations(kPairs);
BENCHMARK(contiguous_key_off)->Name("key_off/contiguous")->Iterations(kPairs);

}  // namespace
}  // namespace surefoot::bench
