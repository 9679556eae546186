#include <cstdint>
#include <cuda/atomic>
#include <numeric>
#include <set>

#include "support.h"

namespace surefoot::simulator {
namespace {

using Scheduling = Simulated;
using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;

constexpr uint64_t kSeeds = 8;

__global__ void pass_forward(int* target, bool synchronizes) {
  __shared__ volatile int message;
  if (threadIdx.x == 0) message = 42;
  if (synchronizes) __syncthreads();
  if (threadIdx.x == 32) target[blockIdx.x] = message;
}

__global__ void count_without_atomics(volatile int* total) { *total = *total + 1; }

__global__ void record_order(int* next, int* order) {
  order[atomicAdd(next, 1)] = static_cast<int>(blockIdx.x);
}

__global__ void look_back(int* prefixes) {
  int previous = 0;
  while (blockIdx.x > 0 && previous == 0) {
    previous = Flag(prefixes[blockIdx.x - 1]).load(cuda::memory_order_acquire);
  }
  Flag(prefixes[blockIdx.x]).store(previous + 1, cuda::memory_order_release);
}

__global__ void meet_across_grid(int* arrived, int* seen) {
  atomicAdd(arrived, 1);
  while (Flag(*arrived).load() < static_cast<int>(gridDim.x)) __nanosleep(20);
  seen[blockIdx.x] = *arrived;
}

__global__ void count_under_lock(int* lock, volatile int* total) {
  while (atomicCAS(lock, 0, 1) != 0) continue;
  *total = *total + 1;
  __threadfence();
  atomicExch(lock, 0);
}

__global__ void leave_before_barrier(int* target) {
  if (threadIdx.x >= 40) return;
  *target = __syncthreads_count(1);
}

// The results of `launch` over several seeds.
template <class Launch>
std::set<std::vector<int>> outcomes(size_t size, Launch launch) {
  std::set<std::vector<int>> results;
  for (uint64_t seed = 1; seed <= kSeeds; ++seed) {
    set_shuffle(seed);
    const DeviceArray<int> words(size, 0);
    launch(words.get());
    results.insert(words.read());
  }
  return results;
}

using Outcomes = std::set<std::vector<int>>;

TEST_F(Scheduling, ShuffleExposesAMissingBarrier) {
  const DeviceArray<int> words(8);
  pass_forward<<<8, 64>>>(words.get(), false);
  EXPECT_EQ(words.read(), std::vector(8, 42)) << "in order, the race is hidden";
  EXPECT_GT(outcomes(8, [](int* out) { pass_forward<<<8, 64>>>(out, false); }).size(), 1);
  EXPECT_EQ(outcomes(8, [](int* out) { pass_forward<<<8, 64>>>(out, true); }),
            Outcomes{std::vector(8, 42)});
}

TEST_F(Scheduling, ShuffleLosesUpdatesBetweenBlocks) {
  const Outcomes totals = outcomes(1, [](int* out) { count_without_atomics<<<64, 1>>>(out); });
  EXPECT_LT(totals.begin()->front(), 64);
}

TEST_F(Scheduling, ASeedDecidesTheOrder) {
  const auto launch = [](int* out) { record_order<<<16, 1>>>(out, out + 1); };
  const Outcomes first = outcomes(17, launch);
  EXPECT_EQ(first.size(), kSeeds);
  EXPECT_EQ(outcomes(17, launch), first);
}

TEST_F(Scheduling, LookBackMakesProgressWhenShuffled) {
  std::vector<int> expected(5000);  // more blocks than the device holds
  std::iota(expected.begin(), expected.end(), 1);
  EXPECT_EQ(outcomes(5000, [](int* out) { look_back<<<5000, 1>>>(out); }), Outcomes{expected});
}

TEST_F(Scheduling, ResidentBlocksCanWaitForEachOther) {
  const DeviceArray<int> words(133, 0);
  meet_across_grid<<<132, 1>>>(words.get(), words.get() + 1);
  EXPECT_EQ(words.read(), std::vector(133, 132));
}

TEST_F(Scheduling, LanesOfOneWarpShareALock) {
  EXPECT_EQ(outcomes(2, [](int* out) { count_under_lock<<<2, 64>>>(out, out + 1); }),
            (Outcomes{{0, 128}}));
}

TEST_F(Scheduling, ABarrierDoesNotWaitForThreadsThatExited) {
  EXPECT_EQ(outcomes(1, [](int* out) { leave_before_barrier<<<1, 128>>>(out); }), Outcomes{{40}});
}

}  // namespace
}  // namespace surefoot::simulator
