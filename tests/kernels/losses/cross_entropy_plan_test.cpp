#include "kernels/losses/cross_entropy_plan.h"

#include <gtest/gtest.h>

namespace surefoot::kernels::losses {
namespace {

CrossEntropy matrix(int64_t rows, int classes) {
  CrossEntropy loss{.dtype = Dtype::kFloat, .classes = classes};
  loss.source_step_bytes = loss.target_step_bytes = 4;
  loss.rows.add(rows, {int64_t{4} * classes, int64_t{4} * classes, 8, 0});
  return loss;
}

TEST(CrossEntropyPlan, FewRowsAndManyBothFillTheDevice) {
  for (const int64_t rows : {1, 16, 1000, 16000}) {
    const CrossEntropy loss = matrix(rows, 1 << 20);
    EXPECT_GE(plan_forward(loss, {}, {}).blocks, DeviceLimits().multiprocessors) << rows;
    EXPECT_GE(plan_backward(loss, {}, {}).items, DeviceLimits().multiprocessors) << rows;
  }
}

TEST(CrossEntropyPlan, TheLastBlockHasLittleToJoin) {
  for (int64_t rows = 1; rows <= kMaxNarrowOffset; rows *= 3) {
    for (const int classes : {2, 1000, 1 << 18}) {
      const ForwardPlan plan = plan_forward(matrix(rows, classes), {}, {});
      EXPECT_LE(plan.partials_bytes, 256 << 10) << rows << " of " << classes;
      EXPECT_LE(plan.items, kMaxBlocks);
    }
  }
}

TEST(RowAxes, JoinsDimensionsOnlyIfEveryOperandContinues) {
  RowAxes rows;
  rows.add(5, {4, 4, 8, 0});
  rows.add(3, {20, 20, 40, 0});
  EXPECT_EQ(rows.rank, 1);
  rows.add(2, {60, 60, 128, 0});
  EXPECT_EQ(rows.rank, 2);
  EXPECT_EQ(rows.count, 30);
}

}  // namespace
}  // namespace surefoot::kernels::losses
