// What depends on the card and its driver. CMake runs these tests once for each profile.
#include <cstdlib>
#include <map>

#include "support.h"

namespace surefoot::simulator {
namespace {

using Cards = Simulated;

// Written out again, so that a slip in the table or in its reading shows.
struct Resources {
  int capability;
  int multiprocessors;
  int threads;
  int blocks;
  int shared_bytes;
  int block_shared_bytes;

  bool operator==(const Resources&) const = default;
};

Resources expected_resources() {
  const std::map<std::string, Resources> profiles{
      {"", {90, 132, 2048, 32, 233472, 232448}},
      {"t4", {75, 40, 1024, 16, 65536, 65536}},
      {"A100", {80, 108, 2048, 32, 167936, 166912}},
      {"a100-mig", {80, 14, 2048, 32, 167936, 166912}},
      {"Rtx_4090", {89, 128, 1536, 24, 102400, 101376}}};
  const char* name = std::getenv("SUREFOOT_SIM_CARD");
  return profiles.at(name != nullptr ? name : "");
}

int attribute(cudaDeviceAttr which) {
  int value = 0;
  EXPECT_OK(cudaDeviceGetAttribute(&value, which, 0));
  return value;
}

constexpr int kStaticBytes = 1024;

__global__ void use_both_kinds(int* target, int last) {
  __shared__ volatile int fixed[kStaticBytes / 4];
  extern __shared__ int asked_for[];
  fixed[last % (kStaticBytes / 4)] = asked_for[last] = 1;
  *target = fixed[last % (kStaticBytes / 4)] + asked_for[last];
}

__global__ void use_no_shared_memory() {}

template <int kBytes>
struct Filler {
  unsigned char bytes[kBytes - sizeof(int*)];
};

template <int kBytes>
__global__ void take_parameters(int* target, const __grid_constant__ Filler<kBytes> filler) {
  *target = filler.bytes[sizeof filler - 1];
}

TEST_F(Cards, ReportTheirResources) {
  const Resources found{10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                            attribute(cudaDevAttrComputeCapabilityMinor),
                        attribute(cudaDevAttrMultiProcessorCount),
                        attribute(cudaDevAttrMaxThreadsPerMultiProcessor),
                        attribute(cudaDevAttrMaxBlocksPerMultiprocessor),
                        attribute(cudaDevAttrMaxSharedMemoryPerMultiprocessor),
                        attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin)};
  EXPECT_EQ(found, expected_resources());

  cudaDeviceProp properties{};
  EXPECT_OK(cudaGetDeviceProperties(&properties, 0));
  EXPECT_EQ(10 * properties.major + properties.minor,
            found.capability < 90 ? found.capability : 120);
}

TEST_F(Cards, RefuseMoreSharedMemoryThanABlockMayHave) {
  const DeviceArray<int> word(1, 0);
  const int most = expected_resources().block_shared_bytes - kStaticBytes;
  const auto ask_for = [](int bytes) {
    return cudaFuncSetAttribute(use_both_kinds, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  };
  expect_failure(cudaErrorInvalidValue, {"use_both_kinds", "that a block may have on the"},
                 [&] { ask_for(most + 1); });
  EXPECT_OK(ask_for(most));
  expect_failure(cudaErrorInvalidValue, {"dynamic shared memory"},
                 [&] { use_both_kinds<<<1, 1, most + 1>>>(word.get(), 0); });
  use_both_kinds<<<1, 1, most>>>(word.get(), most / 4 - 1);
  EXPECT_EQ(word.read()[0], 2);
}

TEST_F(Cards, HoldAsManyBlocksAsFit) {
  const auto blocks = [](int threads, size_t shared_bytes) {
    int count = 0;
    EXPECT_OK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&count, use_no_shared_memory, threads,
                                                            shared_bytes));
    return count;
  };
  const Resources expected = expected_resources();
  EXPECT_EQ(blocks(32, 0), expected.blocks);
  EXPECT_EQ(blocks(512, 0), expected.threads / 512);
  EXPECT_EQ(blocks(32, expected.block_shared_bytes), 1);
  EXPECT_EQ(blocks(32, expected.block_shared_bytes + 1), 0);
}

TEST_F(Cards, TakeLargeParametersUnlessTheDriverIsOld) {
  const DeviceArray<int> word(1, 1);
  int driver = 0;
  EXPECT_OK(cudaDriverGetVersion(&driver));
  const bool is_old = std::getenv("SUREFOOT_SIM_OLD_DRIVER") != nullptr;
  EXPECT_EQ(driver, is_old ? 12000 : CUDART_VERSION);

  take_parameters<4096><<<1, 1>>>(word.get(), {});
  EXPECT_EQ(word.read()[0], 0);
  if (is_old) {
    expect_failure(cudaErrorNotSupported, {"4100 bytes of parameters", "limit of 4096"},
                   [&] { take_parameters<4100><<<1, 1>>>(word.get(), {}); });
  } else {
    take_parameters<32764><<<1, 1>>>(word.get(), {});
  }
}

}  // namespace
}  // namespace surefoot::simulator
