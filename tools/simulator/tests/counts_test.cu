#include "support.h"

namespace surefoot::simulator {
namespace {

using Counting = Simulated;

// Written in PTX, so that it has exactly these counted instructions: mad, mul, ld, div, add, st,
// ret.
__global__ void strided_divide(const int* source, int* target, unsigned stride_bytes) {
  asm volatile(R"({
    .reg .u32 thread, value;
    .reg .u64 address;
    mov.u32 thread, %%tid.x;
    mad.wide.u32 address, thread, %2, %0;
    ld.u32 value, [address];
    div.u32 value, value, %2;
    mul.wide.u32 address, thread, 4;
    add.u64 address, address, %1;
    st.u32 [address], value;
  })" ::"l"(source),
               "l"(target), "r"(stride_bytes));
}

__global__ void add_to_own_sector(int* target) { atomicAdd(target + 8 * threadIdx.x, 1); }

template <class T>
__global__ void store_shared(unsigned stride) {
  extern __shared__ int4 storage[];
  reinterpret_cast<T*>(storage)[threadIdx.x * stride] = T{};
}

TEST_F(Counting, AKnownKernel) {
  const DeviceArray<int> source(1024, 0);
  const DeviceArray<int> target(64);
  reset_counts();
  strided_divide<<<3, 64>>>(source.get(), target.get(), 64);
  const Counts total = counts();
  constexpr int kWarps = 6;
  EXPECT_EQ(total.launches, 1);
  EXPECT_EQ(total.instructions, kWarps * (7 + 20));
  EXPECT_EQ(total.load_sectors, kWarps * 32);
  EXPECT_EQ(total.store_sectors, kWarps * 4);
  EXPECT_EQ(total.dram_sectors, 64 + 8);  // every block touches the same ones
  EXPECT_EQ(total.cost, 64 + 8);
}

TEST_F(Counting, CostIsTheTightestLimitOfEachLaunch) {
  const DeviceArray<int> words(1024, 0);
  reset_counts();
  strided_divide<<<100, 32>>>(words.get(), words.get(), 4);
  add_to_own_sector<<<100, 32>>>(words.get());
  const std::vector<KernelCounts> rows = kernels();
  ASSERT_EQ(rows.size(), 2);
  EXPECT_NE(rows[0].name.find("strided_divide(int const*, int*"), std::string::npos);
  EXPECT_EQ(rows[0].counts.cost, 100 * 27 / 5);
  EXPECT_EQ(rows[1].counts.dram_sectors, 32);
  EXPECT_EQ(rows[1].counts.cost, 100 * 32 / 2);
  EXPECT_EQ(counts().cost, 540 + 1600);
}

TEST_F(Counting, CopiesMemsetsAndWaits) {
  const DeviceArray<char> bytes(1024);
  char host = 0;
  reset_counts();
  cudaMemsetAsync(bytes.get() + 16, 0, 64);
  cudaMemcpyAsync(bytes.get() + 512, bytes.get(), 128, cudaMemcpyDefault);
  cudaMemcpyAsync(&host, bytes.get(), 1, cudaMemcpyDefault);  // waits, as the target is pageable
  EXPECT_EQ(counts().host_waits, 1);
  cudaStreamSynchronize(nullptr);
  cudaDeviceSynchronize();
  EXPECT_EQ(counts().host_waits, 2);
  EXPECT_EQ(counts().launches, 2);
  EXPECT_EQ(counts().cost, 3 + 8);

  stop_counting();
  cudaMemset(bytes.get(), 0, 1);
  EXPECT_EQ(counts().launches, 2);
}

template <class T>
uint64_t conflicts(unsigned stride) {
  reset_counts();
  store_shared<T><<<1, 32, 8192>>>(stride);
  return counts().bank_conflicts;
}

TEST_F(Counting, BankConflicts) {
  EXPECT_EQ(conflicts<int>(0), 0);
  EXPECT_EQ(conflicts<int>(2), 1);
  EXPECT_EQ(conflicts<int>(32), 31);
  EXPECT_EQ(conflicts<int>(33), 0);
  EXPECT_EQ(conflicts<char>(1), 0);
  EXPECT_EQ(conflicts<int4>(1), 0);
  EXPECT_EQ(conflicts<int4>(2), 4);
}

}  // namespace
}  // namespace surefoot::simulator
