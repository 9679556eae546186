#include "bench/measure.h"

#include <ATen/ops/empty.h>
#include <c10/cuda/CUDACachingAllocator.h>

#include "bench/stopwatch.h"
#include "tools/simulator/control.h"

namespace surefoot::bench {
namespace {

constexpr double kSectorBytes = 32;
constexpr int64_t kCopyBytesPerScale = 16 << 20;

struct Solved {
  Workload workload{};
  Problem problem;
  Tensor reference;
};

// The sides of a workload run one after another, and share its inputs and its reference.
const Solved& solve(const Workload& workload, int64_t scale) {
  static Solved latest;
  if (latest.workload == workload) return latest;
  latest = {};
  latest.problem = make_seeded(workload, scale);
  Inputs widened = latest.problem.inputs;
  for (Tensor& input : widened) {
    if (input.is_floating_point())
      input = input.to(at::kDouble, /*non_blocking=*/false, /*copy=*/true);
  }
  latest.reference = latest.problem.call(widened);
  latest.workload = workload;
  return latest;
}

// Allows one rounding to the result's type, and the error of summing in float.
bool agrees(const Tensor& result, const Tensor& reference) {
  const at::ScalarType dtype = result.scalar_type();
  const double rounding = dtype == at::kBFloat16 ? 0x1p-8 : dtype == at::kHalf ? 0x1p-11 : 0x1p-24;
  const double summing = 1e-4 * reference.abs().max().item<double>();
  return result.sizes() == reference.sizes() &&
         result.cpu().to(at::kDouble).allclose(reference, rounding, summing);
}

Tensor on_device(const Tensor& input, int64_t storage_offset) {
  if (!input.is_floating_point()) return input.cuda();
  const Tensor storage =
      at::empty({storage_offset + input.numel()}, input.options().device(at::kCUDA));
  return storage.as_strided(input.sizes(), input.strides(), storage_offset).copy_(input);
}

// How far the memory in use has fallen from its peak. After a call, that was its scratch.
double bytes_below_peak() {
  const auto requested = c10::cuda::CUDACachingAllocator::getDeviceStats(0).requested_bytes[0];
  return requested.peak - requested.current;
}

// The inputs, and then a line for each launch that was counted.
std::string label(const Problem& problem) {
  std::string lines = problem.description;
  for (const simulator::KernelCounts& kernel : simulator::kernels()) lines += "\n" + kernel.name;
  return lines;
}

OpStats total_calls() {
  OpStats total;
  for (const auto& [op, calls] : stats()) {
    total.surefoot += calls.surefoot;
    total.stock += calls.stock;
  }
  return total;
}

void require_served(bool by_surefoot, const OpStats& before) {
  const OpStats after = total_calls();
  TORCH_CHECK((after.surefoot > before.surefoot) == by_surefoot,
              by_surefoot ? "no Surefoot op ran" : "Surefoot ran on stock's side");
  TORCH_CHECK(after.stock == before.stock, "Surefoot left the call to stock");
  for (const simulator::KernelCounts& kernel : simulator::kernels()) {
    TORCH_CHECK(!by_surefoot || kernel.name.find("at::") == std::string::npos,
                "a stock kernel ran: ", kernel.name);
  }
}

// Does what happens once in a process, such as making the fault slots, so that nothing counts it.
void warm_up() {
  const Guard guard;
  data({2}).cuda().index_select(0, uniform(1, 2).cuda());
}

void report_counts(benchmark::State& state, const simulator::Counts& counts, double floor_sectors) {
  for ([[maybe_unused]] auto iteration : state) state.SetIterationTime(0);  // nothing was timed
  state.counters["cost"] = counts.cost / floor_sectors;
  state.counters["dram"] = counts.dram_sectors / floor_sectors;
  state.counters["instructions"] = counts.instructions / floor_sectors;
  state.counters["launches"] = counts.launches;
  state.counters["waits"] = counts.host_waits;
  state.counters["bank_conflicts"] = counts.bank_conflicts / floor_sectors;
}

// Counting both the read and the write, as floors do.
double copy_seconds_per_byte(Stopwatch& stopwatch, const Settings& settings) {
  const Tensor halves =
      at::empty({2, kCopyBytesPerScale * settings.scale}, at::device(at::kCUDA).dtype(at::kByte));
  std::vector<double> samples(settings.samples);
  for (double& sample : samples)
    sample = stopwatch.cold_seconds([&] { halves[0].copy_(halves[1]); });
  return median(samples) / bytes(halves);
}

void report_times(benchmark::State& state, const std::function<void()>& work, const Entry& entry,
                  const Settings& settings, int64_t floor_bytes) {
  Stopwatch stopwatch;
  static const double seconds_per_byte = copy_seconds_per_byte(stopwatch, settings);
  std::vector<double> samples;
  for ([[maybe_unused]] auto iteration : state) {
    samples.push_back(entry.is_launch_bound ? stopwatch.back_to_back_seconds(work)
                                            : stopwatch.cold_seconds(work));
    state.SetIterationTime(samples.back());
  }
  state.counters["median_us"] = 1e6 * median(samples);
  state.counters["floor_us"] = 1e6 * seconds_per_byte * floor_bytes;
}

}  // namespace

void measure(benchmark::State& state, const Entry& entry, const Settings& settings) {
  const Solved& solved = solve(entry.workload, settings.scale);
  const Problem& problem = solved.problem;
  const bool is_ours = entry.mode.has_value();
  const Call& call = is_ours && problem.surefoot_call ? problem.surefoot_call : problem.call;
  Inputs inputs = problem.inputs;
  for (Tensor& input : inputs) input = on_device(input, problem.storage_offset);
  warm_up();

  const auto check_and_report = [&] {
    const OpStats before = total_calls();
    c10::cuda::CUDACachingAllocator::resetPeakStats(0);
    simulator::reset_counts();
    const Tensor result = call(inputs);
    const simulator::Counts counts = simulator::counts();
    state.counters["scratch_bytes"] = bytes_below_peak();
    state.SetLabel(is_ours ? label(problem) : problem.description);
    require_served(is_ours, before);
    simulator::stop_counting();

    // Stock rounds after each step of some sums, and has bugs. That is noted beside its figures.
    const bool is_right = agrees(result, solved.reference);
    TORCH_CHECK(is_right || !is_ours, "the result differs from the CPU's in float64");
    state.counters["inexact"] = is_right ? 0 : 1;
    if (!settings.timed) return report_counts(state, counts, problem.floor_bytes / kSectorBytes);
    report_times(state, [&] { call(inputs); }, entry, settings, problem.floor_bytes);
  };
  if (!is_ours) return check_and_report();
  const Guard guard(*entry.mode);
  check_and_report();
}

}  // namespace surefoot::bench
