#include "kernels/pooling/window_plan.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace surefoot::kernels::pooling {
namespace {

enum class Format { kPlanar, kChannelsLast };

PoolAxis sliding(int64_t input, int64_t kernel, int64_t stride, int64_t padding = 0) {
  return {input, (input + 2 * padding - kernel) / stride + 1, kernel, stride, padding};
}

PoolAxis adaptive(int64_t input, int64_t output) { return {input, output, PoolAxis::kAdaptive}; }

// A pool over square planes.
struct Case {
  int64_t batch;
  int64_t channels;
  PoolAxis axis;
  Format format = Format::kPlanar;
  PoolDirection direction = PoolDirection::kForward;
  int64_t offset_bytes = 0;

  std::array<int64_t, 5> strides(int64_t side) const {
    const int64_t sample = channels * side * side;
    if (format == Format::kPlanar) return {sample, side * side, 0, side, 1};
    return {sample, 1, 0, side * channels, channels};
  }

  AveragePool pool() const {
    const bool forward = direction == PoolDirection::kForward;
    AveragePool pool{direction, Dtype::kBFloat16, batch, channels, {PoolAxis{}, axis, axis}};
    pool.source = reinterpret_cast<const std::byte*>(0x10000 + offset_bytes);
    pool.source_strides = strides(forward ? axis.input : axis.output);
    pool.target_strides = strides(forward ? axis.output : axis.input);
    return pool;
  }

  PoolPlan plan() const { return plan_pool(pool(), {}, {}); }
  WindowWalkPlan walk() const { return std::get<WindowWalkPlan>(plan()); }
  TeamPlan teams() const { return std::get<TeamPlan>(plan()); }
  LoadKind load() const { return lay_out(pool(), {}).load; }
};

std::vector<PoolAxis> small_axes() {
  std::vector<PoolAxis> axes;
  for (int64_t input = 1; input <= 12; ++input) {
    for (int64_t other = 1; other <= 12; ++other) {
      axes.push_back(adaptive(input, other));
      for (int64_t stride = 1; other <= input && stride <= other + 1; ++stride) {
        axes.push_back(sliding(input, other, stride));
        axes.push_back(sliding(input, other, stride, other / 2));
      }
    }
  }
  return axes;
}

bool holds(Interval<int64_t> interval, int64_t i) {
  return interval.begin <= i && i < interval.end;
}

TEST(Intervals, CoveringWindowsAreTheTransposeOfWindows) {
  for (const PoolAxis& axis : small_axes()) {
    for (int64_t i = 0; i < axis.input; ++i) {
      for (int64_t o = 0; o < axis.output; ++o) {
        ASSERT_EQ(holds(windows(axis)[o], i), holds(covering_windows(axis)[i], o));
      }
    }
  }
}

TEST(Intervals, NoSpanExceedsTheBoundsThatSizeTheRing) {
  for (const PoolAxis& axis : small_axes()) {
    for (const auto& [intervals, count] :
         {std::pair{windows(axis), axis.output}, std::pair{covering_windows(axis), axis.input}}) {
      for (int64_t i = 0; i < count; ++i) {
        ASSERT_LE(intervals[i].size(), intervals.longest());
        ASSERT_LE(intervals[i].end - intervals[i + 1].begin, intervals.overlap());
        ASSERT_LE(intervals[count - 1].end - intervals[i].begin, intervals.longest(count - i));
      }
    }
  }
}

TEST(Intervals, LongAdaptiveSignalsKeepExactBounds) {
  const Interval<int64_t> last = windows(adaptive(3'000'000'019, 1'000'003))[int64_t{1'000'002}];
  EXPECT_EQ(last.begin, 2'999'997'019);
  EXPECT_EQ(last.end, 3'000'000'019);
}

TEST(WindowLayout, ChoosesTheWidestAccessThatIsAligned) {
  const PoolAxis axis = sliding(56, 3, 2, 1);
  EXPECT_EQ((Case{2, 64, axis}.load()), LoadKind::kPlanes);
  EXPECT_EQ((Case{2, 64, axis, Format::kChannelsLast}.load()), LoadKind::kVector);
  EXPECT_EQ((Case{2, 68, axis, Format::kChannelsLast}.load()), LoadKind::kShiftedVector);
  EXPECT_EQ((Case{2, 64, axis, Format::kChannelsLast, PoolDirection::kForward, 2}.load()),
            LoadKind::kShiftedVector);
  EXPECT_EQ((Case{8, 67, axis, Format::kChannelsLast}.load()), LoadKind::kStrided);
}

TEST(WindowLayout, SpreadsAGradientsElementsOverAnOddChannelCount) {
  const WindowLayout layout = lay_out(
      Case{1, 19, sliding(56, 3, 2), Format::kChannelsLast, PoolDirection::kBackward}.pool(), {});
  EXPECT_EQ(layout.minor.groups, 3);
  EXPECT_EQ(layout.target_offsets_bytes, (std::array<int64_t, 8>{0, 6, 12, 18, 24, 30, 32, 32}));
}

TEST(WindowLayout, RepeatsAFewPlanesToFillTheVector) {
  const WindowLayout rgb = lay_out(Case{1, 3, sliding(56, 2, 2), Format::kChannelsLast}.pool(), {});
  EXPECT_EQ(rgb.load, LoadKind::kStrided);
  EXPECT_EQ(rgb.source_offsets_bytes, (std::array<int64_t, 8>{0, 2, 4, 4, 4, 4, 4, 4}));
  EXPECT_EQ((Case{1, 2, sliding(56, 2, 2)}.load()), LoadKind::kPlanes);
  EXPECT_EQ((Case{1, 1, sliding(56, 2, 2)}.load()), LoadKind::kScalar);
}

TEST(WindowLayout, WalksDownThePlanesOfASignalIfEnoughAreLeftForTheVector) {
  const auto rows_of = [](int64_t channels) {
    AveragePool pool = Case{1, channels, sliding(100, 2, 2)}.pool();
    pool.axes[1] = {};
    return lay_out(pool, {}).rows.targets;
  };
  EXPECT_EQ(rows_of(256), 8);
  EXPECT_EQ(rows_of(24), 3);
  EXPECT_EQ(rows_of(8), 1);
}

TEST(WindowLayout, TakesTheWidePathOnlyIfAPositionOrAStrideNeedsIt) {
  EXPECT_EQ((Case{4096, 256, sliding(64, 2, 2)}.load()), LoadKind::kPlanes);  // 2^32 elements
  EXPECT_EQ((Case{1, 8, sliding(40'000, 2, 2)}.load()), LoadKind::kScalar);
}

TEST(WindowPlan, KeepsARingOnlyForRowsThatWindowsShare) {
  EXPECT_EQ((Case{64, 256, sliding(56, 2, 2)}.walk().ring_rows), 0);
  EXPECT_EQ((Case{64, 256, sliding(56, 3, 2, 1)}.walk().ring_rows), 1);
  EXPECT_EQ((Case{64, 256, sliding(56, 3, 1, 1)}.walk().ring_rows), 2);
  EXPECT_EQ((Case{64, 256, sliding(99, 17, 1)}.walk().ring_rows), 16);
}

TEST(WindowPlan, SharesStripsThatAreTooFewOrTooTallToWalk) {
  for (const Case& pool :
       {Case{64, 256, sliding(99, 18, 1)}, Case{64, 256, sliding(999, 300, 1)},
        Case{1, 256, sliding(35, 3, 1, 1)}, Case{1, 1, sliding(176, 31, 1, 15)}}) {
    const auto plan = std::get<SharedStripPlan>(pool.plan());
    EXPECT_LE(plan.shared_bytes, kDefaultBlockSharedBytes);
    EXPECT_GE(plan.grid.blocks, 132U);
  }
}

TEST(WindowPlan, SharesASignalOnlyIfManyWindowsCoverEachSample) {
  const auto is_shared = [](int64_t kernel, int64_t stride) {
    AveragePool pool = Case{64, 256, sliding(1000, kernel, stride)}.pool();
    pool.axes[1] = {};
    return std::holds_alternative<SharedStripPlan>(plan_pool(pool, {}, {}));
  };
  EXPECT_FALSE(is_shared(2 * kTapBatch - 1, 1));
  EXPECT_TRUE(is_shared(2 * kTapBatch, 1));
  EXPECT_TRUE(is_shared(128, 1));
  EXPECT_FALSE(is_shared(129, 1));
  EXPECT_TRUE(is_shared(100, 5));
  EXPECT_FALSE(is_shared(100, 6));
  EXPECT_FALSE(is_shared(19, 5));
  EXPECT_TRUE(is_shared(20, 5));
}

TEST(WindowPlan, SharesWidePlanarWindowsAmongThreads) {
  EXPECT_TRUE(std::holds_alternative<WindowWalkPlan>(Case{64, 256, adaptive(60, 12)}.plan()));
  EXPECT_EQ((Case{64, 256, adaptive(60, 10)}.teams().column_bits), 1);
  EXPECT_TRUE(std::holds_alternative<RowMeanPlan>(Case{64, 2048, adaptive(7, 1)}.plan()));
}

TEST(WindowPlan, SplitsAWindowOverBlocksOnlyIfTheDeviceWouldIdle) {
  EXPECT_GT((Case{1, 32, adaptive(512, 1), Format::kChannelsLast}.teams().parts), 1);
  EXPECT_EQ((Case{1024, 32, adaptive(512, 1), Format::kChannelsLast}.teams().parts), 1);
}

TEST(WindowPlan, PoolsOfMoreThan32BitsOfElementsFitAGrid) {
  for (const Case& pool : {Case{1, 1, sliding(1 << 18, 1, 1)}, Case{1 << 22, 64, sliding(16, 3, 1)},
                           Case{1 << 30, 64, sliding(1, 1, 1), Format::kChannelsLast}}) {
    const WindowWalkPlan plan = pool.walk();
    EXPECT_LE(plan.grid.blocks, kMaxBlocks);
    EXPECT_GE(int64_t{plan.grid.blocks} * plan.grid.threads, plan.count);
    EXPECT_TRUE(plan.count <= kMaxNarrowOffset || plan.layout.load == LoadKind::kScalar);
  }
  EXPECT_LE((Case{1, 1, adaptive(1 << 18, 1)}.teams().parts), kMaxBlocksY);
}

TEST(WindowPlan, FullSizeAndSkinnyShapesFillTheDevice) {
  const Case cases[] = {
      {128, 128, sliding(56, 2, 2)},
      {64, 256, sliding(35, 3, 1, 1)},
      {128, 128, sliding(56, 3, 2, 1), Format::kChannelsLast},
      {64, 128, sliding(56, 2, 2), Format::kPlanar, PoolDirection::kBackward},
      {64, 128, sliding(56, 3, 2, 1), Format::kChannelsLast, PoolDirection::kBackward},
      {64, 256, adaptive(60, 6)},
      {512, 2048, adaptive(7, 1)},
      {512, 2048, adaptive(7, 1), Format::kChannelsLast},
      {1, 1, sliding(4096, 2, 2)},
      {1, 3, adaptive(4096, 1)},
      {1, 3, adaptive(4096, 2)},
      {1, 64, adaptive(1024, 1), Format::kChannelsLast},
  };
  for (const Case& pool : cases) {
    const PoolPlan plan = pool.plan();
    const Grid grid = std::visit([](const auto& chosen) { return chosen.grid; }, plan);
    const auto* teams = std::get_if<TeamPlan>(&plan);
    const int64_t blocks = int64_t{grid.blocks} * (teams != nullptr ? teams->parts : 1);
    EXPECT_GE(blocks, 132) << "case " << &pool - cases;
    EXPECT_GE(blocks * grid.threads, 132 * 384) << "case " << &pool - cases;
  }
}

}  // namespace
}  // namespace surefoot::kernels::pooling
