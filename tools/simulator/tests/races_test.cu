#include "support.h"

namespace surefoot::simulator {
namespace {

enum class Between : uint8_t { kNothing, kShuffle, kHalfWarp, kWarp, kBlock };

__device__ void meet(Between between) {
  if (between == Between::kShuffle) __shfl_sync(~0U, 0, 0);
  if (between == Between::kHalfWarp) __syncwarp(threadIdx.x % 32 < 16 ? 0xFFFF : 0xFFFF0000);
  if (between == Between::kWarp) __syncwarp();
  if (between == Between::kBlock) __syncthreads();
}

// Each thread writes its own byte, reads a partner's, and writes its own again.
__global__ void exchange(int* target, int partner, Between first, Between second) {
  __shared__ volatile uint8_t bytes[64];
  bytes[threadIdx.x] = 1;
  meet(first);
  target[threadIdx.x] = bytes[threadIdx.x ^ partner];
  meet(second);
  bytes[threadIdx.x] = 2;
}

__global__ void count_and_peek(int* target, bool peeks_early) {
  __shared__ int total;
  if (threadIdx.x == 0) total = 0;
  __syncthreads();
  atomicAdd(&total, target[threadIdx.x]);
  if (!peeks_early) __syncthreads();
  target[threadIdx.x] = *static_cast<volatile int*>(&total);
}

class Races : public Simulated {
 protected:
  void SetUp() override {
    Simulated::SetUp();
    set_race_check("exchange");
  }

  void run(int partner, Between first, Between second) {
    exchange<<<2, 64>>>(words_.get(), partner, first, second);
  }

  void expect_race(const char* what, int partner, Between first, Between second) {
    expect_failure(cudaErrorLaunchFailure, {"race on shared memory", what, "exchange"},
                   [&] { run(partner, first, second); });
  }

  const DeviceArray<int> words_{64, 1};
};

TEST_F(Races, TheRightBarrierIsEnough) {
  run(0, Between::kNothing, Between::kNothing);
  run(1, Between::kHalfWarp, Between::kHalfWarp);
  run(16, Between::kWarp, Between::kWarp);
  run(32, Between::kBlock, Between::kBlock);
  EXPECT_EQ(words_.read(), std::vector(64, 1));
}

TEST_F(Races, AReadNeedsABarrierAfterTheWrite) {
  expect_race("a read", 1, Between::kNothing, Between::kBlock);
  expect_race("a read", 1, Between::kShuffle, Between::kBlock);
  expect_race("a read", 16, Between::kHalfWarp, Between::kBlock);
  expect_race("'s read", 32, Between::kWarp, Between::kBlock);  // the reading warp runs first
}

TEST_F(Races, AWriteNeedsABarrierAfterTheRead) {
  expect_race("a write", 1, Between::kBlock, Between::kNothing);
  expect_race("race", 32, Between::kBlock, Between::kWarp);
}

TEST_F(Races, AtomicsConflictOnlyWithPlainAccesses) {
  set_race_check("count_and_peek");
  count_and_peek<<<1, 64>>>(words_.get(), false);
  EXPECT_EQ(words_.read(), std::vector(64, 64));
  expect_failure(cudaErrorLaunchFailure, {"race"},
                 [&] { count_and_peek<<<1, 64>>>(words_.get(), true); });
}

TEST_F(Races, OnlyTheNamedKernelsAreChecked) {
  set_race_check("another");
  run(1, Between::kNothing, Between::kNothing);
  EXPECT_OK(cudaDeviceSynchronize());
}

}  // namespace
}  // namespace surefoot::simulator
