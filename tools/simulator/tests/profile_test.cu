// The counts behind the time model.
#include "support.h"

namespace surefoot::simulator {
namespace {

using Profiles = Simulated;

constexpr int kApart = 64;  // elements, so that no two loads share a sector
constexpr double kL1Trips = 0.06;
constexpr double kL2Trips = 0.45;

__global__ void load_together(const int* source, int* target) {
  *target = source[0] + source[kApart] + source[2 * kApart];
}

__global__ void chase(const int* next, int* target) { *target = next[next[next[0]]]; }

__global__ void copy_in_turn(const int* source, int* target) {
  target[0] = source[0];
  target[kApart] = source[kApart];
}

// The second warp has loaded nothing before the barrier, but must wait there for the first.
__global__ void load_across_barrier(const int* source, int* target) {
  __shared__ int first;
  if (threadIdx.x == 0) first = source[0];
  __syncthreads();
  if (threadIdx.x == 32) *target = first + source[kApart];
}

__global__ void load_twice(const volatile int* source, int* target) { *target = source[source[1]]; }

__global__ void add_at(int* target, int stride) {
  atomicAdd(target + threadIdx.x * stride, blockIdx.x + threadIdx.x);
}

__global__ void store_at(int* target, int stride) { target[threadIdx.x * stride] = 1; }

struct Entries {
  int entries[32];
};

__global__ void read_parameters(const __grid_constant__ Entries table, int* target) {
  target[threadIdx.x] = table.entries[threadIdx.x % 4];
}

__global__ void match_among(unsigned* target, unsigned mask) {
  target[threadIdx.x] = __match_any_sync(~0U, threadIdx.x & mask);
}

template <class T>
__global__ void add_in_shared(T* target, unsigned mask) {
  __shared__ T bins[32];
  bins[threadIdx.x] = 0;
  __syncwarp();
  atomicAdd(&bins[threadIdx.x & mask], target[threadIdx.x]);
  __syncwarp();
  target[threadIdx.x] = bins[threadIdx.x];
}

template <class T>
__global__ void square(T* values) {
  values[threadIdx.x] *= values[threadIdx.x];
}

template <class Launch>
Profile profile_of(Launch launch) {
  reset_counts();
  launch();
  return kernels().back().profile;
}

TEST_F(Profiles, OnlyDependentLoadsTakeTripsInTurn) {
  std::vector<int> links(3 * kApart);
  links[0] = kApart;
  links[kApart] = 2 * kApart;
  const DeviceArray<int> source(links);
  const DeviceArray<int> target(3 * kApart);
  const auto trips = [&](auto kernel, int threads = 1) {
    return profile_of([&] { kernel<<<1, threads>>>(source.get(), target.get()); }).longest_trips;
  };
  EXPECT_EQ(trips(load_together), 1);
  EXPECT_EQ(trips(chase), 3);
  EXPECT_EQ(trips(copy_in_turn), 2);
  EXPECT_EQ(trips(load_across_barrier, 64), 2);
  EXPECT_NEAR(trips(load_twice), 1 + kL1Trips, 1e-6);
}

TEST_F(Profiles, LaterBlocksAndLaunchesHitL2) {
  const DeviceArray<int> words(3 * kApart, 0);
  const auto launch = [&] { load_together<<<3, 32>>>(words.get(), words.get() + 1); };
  const Profile first = profile_of(launch);
  EXPECT_EQ(first.blocks, 3);
  EXPECT_EQ(first.threads, 32);
  EXPECT_NEAR(first.path_trips, 1 + 2 * kL2Trips, 1e-6);
  EXPECT_EQ(first.path_instructions, counts().instructions);
  launch();
  EXPECT_NEAR(kernels().back().profile.path_trips, 3 * kL2Trips, 1e-6);
}

TEST_F(Profiles, OnlyAtomicsOnOneWordTakeTurns) {
  const DeviceArray<int> words(32, 0);
  const Profile apart = profile_of([&] { add_at<<<5, 32>>>(words.get(), 1); });
  EXPECT_EQ(apart.hottest_atomics, 5);
  EXPECT_EQ(apart.fill_sectors, 4);
  EXPECT_EQ(profile_of([&] { add_at<<<5, 32>>>(words.get(), 0); }).hottest_atomics, 5 * 32);
}

TEST_F(Profiles, APartlyWrittenSectorIsFetched) {
  const DeviceArray<int> words(64, 0);
  const Profile whole = profile_of([&] { store_at<<<1, 32>>>(words.get(), 1); });
  EXPECT_EQ(whole.fill_sectors, 0);
  EXPECT_EQ(whole.lines, 1);
  const Profile partial = profile_of([&] { store_at<<<1, 32>>>(words.get(), 2); });
  EXPECT_EQ(partial.fill_sectors, 8);
  EXPECT_EQ(partial.lines, 2);
}

TEST_F(Profiles, LanesThatReadDifferentParametersTakeTurns) {
  const DeviceArray<int> words(32);
  EXPECT_EQ(profile_of([&] { read_parameters<<<1, 32>>>({}, words.get()); }).parameter_replays, 3);
}

TEST_F(Profiles, AMatchPaysForEachDistinctValue) {
  const DeviceArray<unsigned> words(32);
  const auto instructions = [&](unsigned mask) {
    return profile_of([&] { match_among<<<1, 32>>>(words.get(), mask); }).path_instructions;
  };
  EXPECT_EQ(instructions(31) - instructions(0), 31 * 3);
}

template <class T>
uint64_t cost_of_one_bin() {
  const DeviceArray<T> values(32, 1);
  const auto instructions = [&](unsigned mask) {
    return profile_of([&] { add_in_shared<<<1, 32>>>(values.get(), mask); }).path_instructions;
  };
  return instructions(0) - instructions(31);
}

TEST_F(Profiles, SharedAtomicsLoopUnlessOn32BitIntegers) {
  EXPECT_EQ(cost_of_one_bin<int>(), 0);
  EXPECT_EQ(cost_of_one_bin<float>(), 31 * 5);
  EXPECT_EQ(cost_of_one_bin<unsigned long long>(), 31 * 5);
}

TEST_F(Profiles, ArithmeticInDoubleIsCountedApart) {
  const DeviceArray<double> doubles(64, 1);
  const DeviceArray<float> floats(64, 1);
  EXPECT_EQ(profile_of([&] { square<<<1, 64>>>(doubles.get()); }).double_instructions, 2);
  EXPECT_EQ(profile_of([&] { square<<<1, 64>>>(floats.get()); }).double_instructions, 0);
}

}  // namespace
}  // namespace surefoot::simulator
