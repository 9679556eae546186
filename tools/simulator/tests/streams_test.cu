#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "support.h"

namespace surefoot::simulator {
namespace {

using Streams = Simulated;

__global__ void store(int* target, int value) { *target = value; }
__global__ void copy(int* target, const int* source) { *target = *source; }
__global__ void increment(int* target) { atomicAdd(target, 1); }

int hand_over(bool waits) {
  const DeviceArray<int> words(2, 0);
  const SideStream producer;
  const SideStream consumer;
  store<<<1, 1, 0, producer>>>(words.get(), 7);
  if (waits) consumer.wait_for(producer);
  copy<<<1, 1, 0, consumer>>>(words.get() + 1, words.get());
  EXPECT_OK(cudaDeviceSynchronize());
  return words.read()[1];
}

TEST_F(Streams, LazyModeExposesAMissingWaitBetweenStreams) {
  EXPECT_EQ(hand_over(false), 7);
  set_lazy(true);
  EXPECT_EQ(hand_over(false), 0);
  EXPECT_EQ(hand_over(true), 7);
}

TEST_F(Streams, LazyModeRunsOnlyWhatTheHostWaitsFor) {
  int* pinned = nullptr;
  cudaEvent_t event = nullptr;
  EXPECT_OK(cudaMallocHost(&pinned, sizeof(int)));
  EXPECT_OK(cudaEventCreate(&event));
  *pinned = 0;
  set_lazy(true);
  const SideStream stream;
  store<<<1, 1, 0, stream>>>(pinned, 1);
  EXPECT_OK(cudaEventRecord(event, stream));
  store<<<1, 1, 0, stream>>>(pinned, 2);

  EXPECT_OK(cudaStreamSynchronize(nullptr));
  EXPECT_EQ(*pinned, 0);
  EXPECT_OK(cudaEventSynchronize(event));
  EXPECT_EQ(*pinned, 1);
  EXPECT_EQ(cudaStreamQuery(stream), cudaErrorNotReady);
  while (cudaStreamQuery(stream) == cudaErrorNotReady) continue;
  EXPECT_EQ(*pinned, 2);
  EXPECT_OK(cudaEventDestroy(event));
  EXPECT_OK(cudaFreeHost(pinned));
}

TEST_F(Streams, TheDefaultStreamWaitsForBlockingStreams) {
  set_lazy(true);
  const DeviceArray<int> word(1, 0);
  cudaStream_t blocking = nullptr;
  EXPECT_OK(cudaStreamCreate(&blocking));
  store<<<1, 1, 0, blocking>>>(word.get(), 5);
  EXPECT_OK(cudaStreamDestroy(blocking));
  EXPECT_EQ(word.read()[0], 5);
}

TEST_F(Streams, PageableSourcesAreReadAtOnce) {
  set_lazy(true);
  const DeviceArray<int> word(1);
  int value = 3;
  EXPECT_OK(cudaMemcpyAsync(word.get(), &value, sizeof value, cudaMemcpyDefault));
  value = 4;
  EXPECT_EQ(word.read()[0], 3);
}

TEST_F(Streams, ALazyFaultArrivesAtTheWait) {
  set_lazy(true);
  expect_failure(cudaErrorIllegalAddress, {"store(int*, int)"}, [] {
    store<<<1, 1>>>(nullptr, 1);
    EXPECT_OK(cudaGetLastError());
  });
}

TEST_F(Streams, LaunchesCanBeSwitchedOff) {
  const DeviceArray<int> word(1, 0);
  EXPECT_TRUE(set_launches_run(false));
  store<<<1, 1>>>(word.get(), 1);
  EXPECT_EQ(word.read()[0], 0);
}

TEST_F(Streams, LaunchesThatAreOffAreStillListed) {
  constexpr int kLarge = 1 << 19;
  const DeviceArray<int> words(kLarge, 0);
  set_launches_run(false);
  reset_counts();
  store<<<dim3(3, 5), 64>>>(words.get(), 1);
  EXPECT_OK(cudaMemset(words.get(), 0xFF, kLarge * sizeof(int)));
  EXPECT_OK(cudaMemset(words.get() + 1, 0xFF, sizeof(int)));
  const std::vector<KernelCounts> listed = kernels();
  stop_counting();
  ASSERT_EQ(listed.size(), 3);
  EXPECT_EQ(listed[0].profile.blocks, 15);
  EXPECT_EQ(listed[0].counts.instructions, 0);
  EXPECT_EQ(words.read()[0], 0);
  EXPECT_EQ(words.read()[1], -1);
}

TEST_F(Streams, ThreadsLaunchSideBySide) {
  const DeviceArray<int> word(1, 0);
  {
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        const SideStream stream;
        for (int i = 0; i < 200; ++i) increment<<<2, 33, 0, stream>>>(word.get());
      });
    }
  }
  EXPECT_EQ(word.read()[0], 4 * 200 * 66);
}

TEST_F(Streams, LaunchesWhoseArgumentsThrowLeaveNothingBehind) {
  const DeviceArray<int> word(1, 0);
  const auto launch = [&](size_t which) { increment<<<1, 1>>>(std::vector{word.get()}.at(which)); };
  for (int i = 0; i < 40; ++i) EXPECT_THROW(launch(1), std::out_of_range);
  launch(0);
  EXPECT_EQ(word.read()[0], 1);
}

TEST_F(Streams, AChildForkedDuringALaunchExitsCleanly) {
  const DeviceArray<int> word(1, 0);
  std::atomic<bool> started = false;
  const std::jthread launcher([&] {
    started = true;
    increment<<<20000, 256>>>(word.get());
  });
  while (!started) std::this_thread::yield();
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) std::exit(3);  // unregisters the kernels, which takes the simulator's lock
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(WEXITSTATUS(status), 3);
}

}  // namespace
}  // namespace surefoot::simulator
