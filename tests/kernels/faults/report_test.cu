#include "kernels/faults/report.cuh"

#include <gtest/gtest.h>

namespace surefoot::kernels {
namespace {

struct SlotMemory {
  FailureFlags flags;
  FaultReport report;
  uint32_t process_flag;
  int64_t indices[3];
};

__global__ void end_as_though_bad(const __grid_constant__ IndexLists lists, FaultSlot slot) {
  report_if(true, lists.lists, lists.count, slot);
}

// What the host sees after a kernel met a bad index, if the list then holds `last`.
SlotMemory report_on(int64_t last) {
  SlotMemory* mapped = nullptr;
  EXPECT_EQ(cudaHostAlloc(&mapped, sizeof(SlotMemory), cudaHostAllocMapped), cudaSuccess);
  *mapped = {.indices = {0, 1, last}};
  IndexLists lists{.count = 1};
  lists.lists[0] = {.data = reinterpret_cast<std::byte*>(mapped->indices), .bound = 5};
  lists.lists[0].entries = 3;
  lists.lists[0].strides[0] = 1;
  end_as_though_bad<<<1, kWarpSize>>>(lists,
                                      {&mapped->flags, &mapped->report, &mapped->process_flag});
  EXPECT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  const SlotMemory seen = *mapped;
  EXPECT_EQ(cudaFreeHost(mapped), cudaSuccess);
  return seen;
}

TEST(FaultSlot, ReportsTheBadEntry) {
  const auto [flags, report, process_flag, indices] = report_on(5);
  EXPECT_TRUE(flags.failed && report.raised && process_flag);
  EXPECT_EQ(report.count, 1);
  EXPECT_EQ(report.first_position, 2);
  EXPECT_EQ(report.first_value, 5);
}

// A set failure flag with no report would go back to the pool, and drop every later write that it
// gated.
TEST(FaultSlot, ReportsEvenIfTheIndexHasSinceBeenMended) {
  const auto [flags, report, process_flag, indices] = report_on(4);
  EXPECT_TRUE(flags.failed && report.raised && process_flag);
  EXPECT_EQ(report.count, 0);
}

}  // namespace
}  // namespace surefoot::kernels
