#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_pipeline.h>

#include <cmath>
#include <cstdint>
#include <numeric>

#include "support.h"

namespace surefoot::simulator {
namespace {

using Memory = Simulated;

__device__ int counter = 40;
__constant__ short primes[4] = {2, 3, 5, -7};

struct Table {
  int values[8189];  // with a pointer, all the parameter space there is
};

__global__ void read_fresh_shared(float* target) {
  __shared__ volatile float words[32];
  target[threadIdx.x] = words[threadIdx.x];
}

__global__ void store_at(char* target, size_t offset, char value) { target[offset] = value; }

__global__ void add_primes(int* target) { *target = counter += primes[*target]; }

__device__ __noinline__ int read_through(const int* values, int position) {
  return values[position];
}

__global__ void look_up(int* target, const __grid_constant__ Table table) {
  target[threadIdx.x] = read_through(table.values, target[threadIdx.x]);
}

__global__ void read_every_space(int* target) {
  __shared__ int shared[32];
  int local[2] = {100, 200};
  shared[threadIdx.x] = 300;
  const int* sources[] = {local, local + 1, shared + threadIdx.x, target + threadIdx.x};
  target[threadIdx.x] = read_through(sources[threadIdx.x % 4], 0);
}

__global__ void stage(const int4* source, int4* target, bool waits) {
  __shared__ int4 tile[32];
  __pipeline_memcpy_async(&tile[threadIdx.x], &source[threadIdx.x], sizeof(int4), 4);
  __pipeline_commit();
  if (waits) __pipeline_wait_prior(0);
  __syncthreads();
  target[threadIdx.x] = tile[31 - threadIdx.x];
}

struct Totals {
  float4 vector;
  double wide;
  long long lowest;
  unsigned long long highest;
  __half2 halves;
  __nv_bfloat162 bfloats;
  unsigned wrapped;
  unsigned bits;
  unsigned short winner;
};

__global__ void accumulate(Totals* totals) {
  const int id = static_cast<int>(threadIdx.x);
  atomicAdd(&totals->vector, make_float4(1, 2, 3, 4));
  atomicAdd_system(&totals->wide, 0.25);
  atomicMin(&totals->lowest, -(1LL << 40) * id);
  atomicMax(&totals->highest, static_cast<unsigned long long>(id) << 58);
  atomicAdd(&totals->halves, __floats2half2_rn(1, -2));
  atomicAdd(&totals->bfloats, __floats2bfloat162_rn(0.5F, 2));
  atomicInc(&totals->wrapped, 9);
  atomicXor_block(&totals->bits, 1U << id % 31);
  atomicCAS(&totals->winner, static_cast<unsigned short>(0), static_cast<unsigned short>(id + 7));
}

TEST_F(Memory, FreshMemoryIsNanInEveryWidth) {
  EXPECT_TRUE(std::isnan(DeviceArray<double>(3).read()[2]));
  EXPECT_TRUE(std::isnan(__half2float(DeviceArray<__half>(3).read()[1])));
  EXPECT_TRUE(std::isnan(__bfloat162float(DeviceArray<__nv_bfloat16>(3).read()[1])));
  const DeviceArray<float> copied(32, 0);
  read_fresh_shared<<<1, 32>>>(copied.get());
  for (const float value : copied.read()) EXPECT_TRUE(std::isnan(value));
}

TEST_F(Memory, HugeAllocationsAreSparse) {
  constexpr size_t kOffset = (size_t{33} << 30) + 5;
  const DeviceArray<char> bytes(size_t{40} << 30);
  store_at<<<1, 1>>>(bytes.get(), kOffset, 'x');
  char value = 0;
  EXPECT_OK(cudaMemcpy(&value, bytes.get() + kOffset, 1, cudaMemcpyDefault));
  EXPECT_EQ(value, 'x');

  void* more = nullptr;
  EXPECT_EQ(cudaMalloc(&more, size_t{41} << 30), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
}

TEST_F(Memory, EveryDeviceReachesPinnedMemory) {
  char* host = nullptr;
  char* mapped = nullptr;
  EXPECT_OK(cudaHostAlloc(&host, 2, cudaHostAllocMapped | cudaHostAllocPortable));
  EXPECT_OK(cudaHostGetDevicePointer(&mapped, host, 0));
  for (int device = 0; device < 2; ++device) {
    cudaSetDevice(device);
    store_at<<<1, 1>>>(mapped, device, static_cast<char>('a' + device));
    EXPECT_OK(cudaDeviceSynchronize());
  }
  EXPECT_EQ(std::string(host, 2), "ab");
  EXPECT_OK(cudaFreeHost(host));
}

TEST_F(Memory, PeerCopy) {
  const DeviceArray<int> source({1, 2, 3});
  cudaSetDevice(1);
  const DeviceArray<int> target(3);
  EXPECT_OK(cudaMemcpyPeerAsync(target.get(), 1, source.get(), 0, 3 * sizeof(int)));
  EXPECT_EQ(target.read(), source.read());
  cudaPointerAttributes attributes{};
  EXPECT_OK(cudaPointerGetAttributes(&attributes, target.get() + 1));
  EXPECT_EQ(attributes.device, 1);
}

TEST_F(Memory, EachDeviceHasItsOwnVariables) {
  const int start = 100;
  EXPECT_OK(cudaMemcpyToSymbol(counter, &start, sizeof start));
  for (int device = 0; device < 2; ++device) {
    cudaSetDevice(device);
    const DeviceArray<int> word(1, 3);
    add_primes<<<1, 1>>>(word.get());
    EXPECT_EQ(word.read()[0], device == 0 ? 93 : 33);
  }
}

TEST_F(Memory, LargeParametersAreIndexedDynamically) {
  Table table{};
  std::iota(std::begin(table.values), std::end(table.values), 1000);
  const DeviceArray<int> positions({0, 8188, 77});
  look_up<<<1, 3>>>(positions.get(), table);
  EXPECT_EQ(positions.read(), (std::vector{1000, 9188, 1077}));
}

TEST_F(Memory, OneGenericLoadSpansStateSpaces) {
  const DeviceArray<int> words(8, 400);
  read_every_space<<<1, 8>>>(words.get());
  EXPECT_EQ(words.read(), (std::vector{100, 200, 300, 400, 100, 200, 300, 400}));
}

TEST_F(Memory, AsyncCopyLandsOnlyWhenAwaited) {
  const DeviceArray<int4> source(32, {1, 2, 3, 4});
  const DeviceArray<int4> target(32);
  stage<<<1, 32>>>(source.get(), target.get(), true);
  EXPECT_EQ(target.read()[5].z, 3);
  EXPECT_EQ(target.read()[5].w, 0);
  stage<<<1, 32>>>(source.get(), target.get(), false);
  EXPECT_NE(target.read()[5].z, 3);
}

TEST_F(Memory, Atomics) {
  const DeviceArray<Totals> device(1, Totals{});
  accumulate<<<1, 64>>>(device.get());
  const Totals totals = device.read()[0];
  EXPECT_EQ(totals.vector.x, 64);
  EXPECT_EQ(totals.vector.w, 256);
  EXPECT_EQ(totals.wide, 16);
  EXPECT_EQ(totals.lowest, -(63LL << 40));
  EXPECT_EQ(totals.highest, 63ULL << 58);
  EXPECT_EQ(__half2float(totals.halves.y), -128);
  EXPECT_EQ(__bfloat162float(totals.bfloats.x), 32);
  EXPECT_EQ(totals.wrapped, 4);
  EXPECT_EQ(totals.bits, 3);
  EXPECT_EQ(totals.winner, 7);
}

}  // namespace
}  // namespace surefoot::simulator
