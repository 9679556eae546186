#include "kernels/segments/segment_plan.h"

#include <gtest/gtest.h>

#include <utility>

namespace surefoot::kernels::segments {
namespace {

SegmentReducePlan mean_of(int rows, int segments, int channels, int64_t offset_bytes = 0,
                          int64_t column_stride = 1, Dtype dtype = Dtype::kFloat) {
  SegmentOperands operands;
  operands.x.matrix = {reinterpret_cast<std::byte*>(0x10000 + offset_bytes),
                       channels * column_stride * size_of(dtype), column_stride * size_of(dtype)};
  return plan_segment_reduce(SegmentReduction::kMean, {segments, rows}, operands, dtype, channels);
}

TEST(SegmentPlan, ChoosesTheWidestLoadThatIsAligned) {
  EXPECT_EQ(mean_of(100, 2, 32).operands.x.load, RowLoad::kVector);
  EXPECT_EQ(mean_of(100, 2, 32, 4, 1, Dtype::kHalf).operands.x.load, RowLoad::kSkewed);
  EXPECT_EQ(mean_of(100, 2, 17, 0, 1, Dtype::kHalf).operands.x.load, RowLoad::kSkewed);
  EXPECT_EQ(mean_of(100, 2, 32, 0, 2).operands.x.load, RowLoad::kStrided);
}

TEST(SegmentPlan, LoadsMisalignedFloatsOneByOne) {
  EXPECT_EQ(mean_of(100, 2, 32, 4).operands.x.load, RowLoad::kStrided);
  EXPECT_EQ(mean_of(100, 2, 17).operands.x.load, RowLoad::kStrided);
}

TEST(SegmentPlan, TakesOneElementOnlyBelowAWholeVector) {
  EXPECT_EQ(mean_of(100, 2, 3).channels.vector_size, 1);
  EXPECT_EQ(mean_of(100, 2, 4).channels.vector_size, 4);
}

TEST(SegmentPlan, TwoLongSegmentsFillTheDeviceThroughTheirChunks) {
  for (const int channels : {1, 3, 32, 512}) {
    EXPECT_GE(mean_of(2'000'000, 2, channels).over_chunks.grid.blocks, 3 * 132U) << channels;
  }
}

TEST(SegmentPlan, MapsFillTheDeviceWhetherTallOrWide) {
  for (const RowMap map : {RowMap::kSumGradient, RowMap::kMaxGradient, RowMap::kNormalize,
                           RowMap::kNormalizeGradient}) {
    for (const auto& [rows, channels] : {std::pair{1 << 20, 1}, {1 << 20, 32}, {2, 1 << 20}}) {
      const SegmentMapPlan plan = plan_segment_map(map, {}, rows, {}, Dtype::kHalf, channels);
      EXPECT_GE(plan.grid.blocks, 132U) << channels;
      const int64_t row_blocks = plan.grid.blocks / plan.channels.tiles.value();
      EXPECT_GE(row_blocks * plan.members * map_batch(map), rows) << channels;
    }
  }
}

TEST(SegmentPlan, AFewWideRowsFillTheDeviceThroughTheirChannels) {
  EXPECT_GE(mean_of(16, 2, 1 << 18).over_segments.grid.blocks, 132U);
}

TEST(SegmentPlan, ShortSegmentsGetOneMemberEach) {
  const SegmentReducePlan::Stage stage = mean_of(2'000'000, 1'000'000, 32).over_segments;
  EXPECT_EQ(stage.team.members(), 1);
  EXPECT_EQ(stage.grid.blocks * stage.team.items_per_block(), 1'000'000U);
}

}  // namespace
}  // namespace surefoot::kernels::segments
