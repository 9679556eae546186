#include "kernels/preconditions/check_plan.h"

#include <gtest/gtest.h>

namespace surefoot::kernels::preconditions {
namespace {

TEST(SplitRows, GivesShortRowsFewLanes) {
  EXPECT_EQ(split_rows(1000, 4, {}).team_lanes, 1);
  EXPECT_EQ(split_rows(1000, 5, {}).team_lanes, 2);
  EXPECT_EQ(split_rows(1000, 64, {}).team_lanes, 16);
  EXPECT_EQ(split_rows(1000, 65, {}).team_lanes, 32);
}

TEST(SplitRows, SplitsOnlyRowsThatAreLongAndFew) {
  EXPECT_EQ(split_rows(2, 511, {}).parts.value(), 1);
  EXPECT_EQ(split_rows(2, 512, {}).parts.value(), 2);
  EXPECT_EQ(split_rows(2112, 1024, {}).parts.value(), 2);
  EXPECT_EQ(split_rows(2113, 1024, {}).parts.value(), 1);
}

TEST(SplitRows, JoinsAsManyRowsAtOnceAsABlockCan) {
  EXPECT_EQ(split_rows(8, 50'000, {}).joining_lanes, 32);
  EXPECT_EQ(split_rows(9, 50'000, {}).joining_lanes, 16);
  EXPECT_EQ(split_rows(300, 50'000, {}).joining_lanes, 1);
}

TEST(SplitRows, PartsCoverARowAndNoneIsEmpty) {
  for (const int64_t rows : {1, 7, 300, 100'000}) {
    for (const int64_t length : {1LL, 33LL, 1025LL, 151'936LL, 1LL << 24, (1LL << 33) + 1}) {
      const RowSplit split = split_rows(rows, length, {});
      EXPECT_GE(split.parts.value() * split.part_length, length);
      EXPECT_LT((split.parts.value() - 1) * split.part_length, length);
    }
  }
}

}  // namespace
}  // namespace surefoot::kernels::preconditions
