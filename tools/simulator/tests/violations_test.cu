#undef NDEBUG
#include <array>
#include <cassert>

#include "support.h"

namespace surefoot::simulator {
namespace {

using Violations = Simulated;

template <class T>
__global__ void copy_at(const char* source, ptrdiff_t from, char* target, ptrdiff_t to) {
  *reinterpret_cast<T*>(target + to) = *reinterpret_cast<const T*>(source + from);
}

__global__ void fill(int* target) { target[threadIdx.x] = 1; }

__global__ void __launch_bounds__(64) fill_bounded(int* target) { target[threadIdx.x] = 1; }

__global__ void read_shared(int* target, int position) {
  extern __shared__ int words[];
  *target = words[position];
}

__global__ void read_local(int* target, int position) {
  volatile int words[8] = {};
  *target = words[position];
}

__global__ void split_barrier() { asm volatile("bar.sync %0;" ::"r"(threadIdx.x / 32)); }

__global__ void shuffle_beside_barrier(int* target) {
  if (threadIdx.x < 16) {
    *target = __shfl_sync(~0U, 1, 0);
  } else {
    __syncthreads();
  }
}

__global__ void poll_for_ever(const volatile int* flag) {
  while (*flag == 0) continue;
}

__global__ void exotic(bool reached) {
  if (reached) asm volatile("pmevent 3;");
}

__global__ void require_small(unsigned limit) { assert(threadIdx.x < limit); }

TEST_F(Violations, MisalignedAccess) {
  const DeviceArray<char> bytes(64);
  expect_failure(cudaErrorMisalignedAddress, {"misaligned 16-byte load", "copy_at<int4>"},
                 [&] { copy_at<int4><<<1, 1>>>(bytes.get(), 8, bytes.get(), 32); });
  expect_failure(cudaErrorMisalignedAddress, {"misaligned 2-byte store"},
                 [&] { copy_at<short><<<1, 1>>>(bytes.get(), 0, bytes.get(), 3); });
}

TEST_F(Violations, OverrunNamesTheThread) {
  const DeviceArray<int> words(40);
  fill<<<1, 40>>>(words.get());
  EXPECT_OK(cudaDeviceSynchronize());
  expect_failure(cudaErrorIllegalAddress,
                 {"offset 160 of an allocation of 160 bytes", "thread (40, 0, 0)", "fill(int*)"},
                 [&] { fill<<<1, 41>>>(words.get()); });
  expect_failure(cudaErrorIllegalAddress, {"offset -4 "}, [&] { fill<<<1, 2>>>(words.get() - 1); });
}

TEST_F(Violations, LoadsAreExactToTheWordAndStoresToTheByte) {
  const DeviceArray<char> bytes(6);
  copy_at<int><<<1, 1>>>(bytes.get(), 4, bytes.get(), 0);
  EXPECT_OK(cudaDeviceSynchronize());
  expect_failure(cudaErrorIllegalAddress, {"1-byte load"},
                 [&] { copy_at<char><<<1, 1>>>(bytes.get(), 8, bytes.get(), 0); });
  expect_failure(cudaErrorIllegalAddress, {"1-byte store"},
                 [&] { copy_at<char><<<1, 1>>>(bytes.get(), 0, bytes.get(), 6); });
}

TEST_F(Violations, SharedAndLocalOverruns) {
  const DeviceArray<int> word(1);
  expect_failure(cudaErrorIllegalAddress, {"offset 64 ", "64 bytes of shared"},
                 [&] { read_shared<<<1, 1, 64>>>(word.get(), 16); });
  expect_failure(cudaErrorIllegalAddress, {"offset -4 ", "shared"},
                 [&] { read_shared<<<1, 1, 64>>>(word.get(), -1); });
  expect_failure(cudaErrorIllegalAddress, {"local memory"},
                 [&] { read_local<<<1, 1>>>(word.get(), 8); });
}

TEST_F(Violations, PageableAndFreedMemory) {
  std::vector<int> pageable(32);
  expect_failure(cudaErrorIllegalAddress, {"pageable"}, [&] { fill<<<1, 32>>>(pageable.data()); });
  int* freed = DeviceArray<int>(32).get();
  expect_failure(cudaErrorIllegalAddress, {"freed"}, [&] { fill<<<1, 32>>>(freed); });
}

TEST_F(Violations, AnotherDevicesMemoryOrStream) {
  const DeviceArray<int> words(32);
  const SideStream stream;
  cudaSetDevice(1);
  expect_failure(cudaErrorIllegalAddress, {"is on device 0, and the kernel on device 1"},
                 [&] { fill<<<1, 32>>>(words.get()); });
  expect_failure(cudaErrorInvalidResourceHandle, {"stream of device 0"},
                 [&] { fill<<<1, 32, 0, stream>>>(words.get()); });
}

TEST_F(Violations, BadLaunchShapes) {
  const std::array<std::array<dim3, 2>, 5> shapes{{{dim3(0), dim3(32)},
                                                   {dim3(1), dim3(0)},
                                                   {dim3(1, 65536), dim3(32)},
                                                   {dim3(1), dim3(33, 32)},
                                                   {dim3(1), dim3(1, 1, 65)}}};
  for (const std::array<dim3, 2>& shape : shapes) {
    expect_failure(cudaErrorInvalidConfiguration, {"fill(int*)", "invalid launch shape"},
                   [&] { fill<<<shape[0], shape[1]>>>(nullptr); });
  }
  expect_failure(cudaErrorInvalidValue, {"launch bound of 64"},
                 [] { fill_bounded<<<1, 65>>>(nullptr); });
}

TEST_F(Violations, LargeSharedMemoryMustBeAskedFor) {
  const DeviceArray<int> word(1);
  constexpr int kBytes = 64 * 1024;
  const auto launch = [&] { read_shared<<<1, 1, kBytes>>>(word.get(), kBytes / 4 - 1); };
  expect_failure(cudaErrorInvalidValue, {"dynamic shared memory"}, launch);
  EXPECT_OK(cudaFuncSetAttribute(read_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes));
  launch();
  EXPECT_OK(cudaDeviceSynchronize());
  EXPECT_OK(cudaFuncSetAttribute(read_shared, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024));
}

TEST_F(Violations, Deadlocks) {
  const DeviceArray<int> word(1, 0);
  expect_failure(cudaErrorLaunchFailure, {"deadlock at a barrier", "split_barrier"},
                 [] { split_barrier<<<1, 64>>>(); });
  expect_failure(cudaErrorLaunchFailure, {"deadlock at a warp-wide instruction", "0xffffffff"},
                 [&] { shuffle_beside_barrier<<<1, 32>>>(word.get()); });
  expect_failure(cudaErrorLaunchTimeout, {"deadlock", "poll_for_ever"},
                 [&] { poll_for_ever<<<1, 1>>>(word.get()); });
}

TEST_F(Violations, UnknownInstructionFailsWhenReached) {
  exotic<<<1, 1>>>(false);
  EXPECT_OK(cudaDeviceSynchronize());
  expect_failure(cudaErrorIllegalInstruction, {"unknown instruction `pmevent 3`", "exotic"},
                 [] { exotic<<<1, 1>>>(true); });
}

TEST_F(Violations, AnAssertIsSticky) {
  const DeviceArray<int> word(1, 0);
  expect_failure(cudaErrorAssert, {"`threadIdx.x < limit` failed", "thread (5, 0, 0)"}, [&] {
    require_small<<<1, 8>>>(5);
    void* pointer = nullptr;
    EXPECT_EQ(cudaGetLastError(), cudaErrorAssert);
    EXPECT_EQ(cudaMalloc(&pointer, 4), cudaErrorAssert);
    fill<<<1, 1>>>(word.get());
  });
  EXPECT_EQ(word.read()[0], 0);
}

TEST_F(Violations, CopiesAreChecked) {
  const DeviceArray<char> bytes(16);
  std::array<char, 17> host{};
  expect_failure(cudaErrorInvalidValue, {"17 bytes", "out of bounds"},
                 [&] { cudaMemcpy(bytes.get(), host.data(), 17, cudaMemcpyDefault); });
  expect_failure(cudaErrorInvalidValue, {"out of bounds"}, [&] { cudaMemset(bytes.get(), 0, 17); });
}

}  // namespace
}  // namespace surefoot::simulator
