#include "kernels/common/planes.h"

#include <gtest/gtest.h>

#include <set>

namespace surefoot::kernels {
namespace {

alignas(16) std::byte memory[16];

Planes laid_out(int64_t planes, const Extents& sizes, int element_bytes, bool channels_last) {
  const int64_t pixel = channels_last ? planes * element_bytes : element_bytes;
  const int64_t volume = sizes[kDepth] * sizes[kHeight] * sizes[kWidth] * element_bytes;
  return {memory,
          planes * volume,
          channels_last ? element_bytes : volume,
          {sizes[kHeight] * sizes[kWidth] * pixel, sizes[kWidth] * pixel, pixel}};
}

PlaneOperands images(int64_t batch, int64_t planes, Extents from, Extents to, bool channels_last) {
  return {Dtype::kHalf,
          batch,
          planes,
          from,
          to,
          laid_out(planes, from, 2, channels_last),
          laid_out(planes, to, 2, channels_last)};
}

PlaneWalk walk_of(const PlaneOperands& operands, const PlaneDemands& demands = {}) {
  return plan_walk(operands, demands, DeviceLimits(), Tuning());
}

TEST(PlaneWalk, VectorsCoverEveryPlaneAndNoOther) {
  for (const bool channels_last : {false, true}) {
    for (int64_t planes = 1; planes < 40; ++planes) {
      const PlaneWalk walk = walk_of(images(1, planes, {1, 4, 4}, {1, 8, 8}, channels_last));
      const int size = walk.vector == PlaneVector::kAdjacent ? 8
                       : walk.vector == PlaneVector::kSpread ? kSpreadPlanes
                                                             : 1;
      std::set<int64_t> seen;
      for (int64_t v = 0; v < walk.inner_vectors.value() * walk.outer_vectors.value(); ++v) {
        for (int i = 0; i < size; ++i) {
          seen.insert(std::min(v * walk.vector_step, walk.last_vector) + i * walk.element_step);
        }
      }
      EXPECT_EQ(std::ssize(seen), planes);
      EXPECT_EQ(*seen.rbegin(), planes - 1);
    }
  }
}

TEST(PlaneWalk, TakesWordsOnlyIfEveryOperandIsAligned) {
  PlaneOperands operands = images(2, 16, {1, 4, 4}, {1, 8, 8}, /*channels_last=*/true);
  EXPECT_EQ(walk_of(operands).vector, PlaneVector::kAdjacent);
  operands.indices = laid_out(16, {1, 8, 8}, 8, /*channels_last=*/true);
  operands.indices.data += 8;
  EXPECT_EQ(walk_of(operands).vector, PlaneVector::kSpread);
}

TEST(PlaneWalk, NumbersItsItemsIn32BitsOnlyIfTheyFit) {
  for (const int64_t rows : {int64_t{1}, int64_t{64}}) {
    for (int64_t batch = 1; batch < int64_t{1} << 31; batch *= 3) {
      const PlaneWalk walk = walk_of(images(batch, 7, {1, 1, 2}, {1, rows, 4}, true));
      const int64_t numbered = int64_t{walk.blocks} * kTeamThreads >> walk.team.member_bits;
      EXPECT_GE(numbered, walk.items);
      EXPECT_TRUE(walk.vector == PlaneVector::kSingle || numbered <= kMaxNarrowOffset) << batch;
    }
  }
}

TEST(PlaneWalk, ALargePlaneHas64BitPositions) {
  const Extents large{1, 1 << 16, 1 << 15};
  EXPECT_EQ(walk_of(images(1, 8, large, {1, 2, 2}, false)).vector, PlaneVector::kSingle);
}

TEST(PlaneWalk, ATeamSharesALargeBoxAndTakesOneRow) {
  const PlaneWalk walk = walk_of(images(4, 64, {1, 96, 96}, {1, 2, 2}, false), {{1, 48, 48}});
  EXPECT_GT(walk.column_member_bits, 0);
  EXPECT_LE(walk.team.bits(), kTeamBlockBits);
  EXPECT_EQ(walk.strip_rows, 1);
}

}  // namespace
}  // namespace surefoot::kernels
