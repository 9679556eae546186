#include <gtest/gtest.h>

#include <cstdlib>
#include <random>
#include <span>
#include <vector>

#include "kernels/copies/border_plan.h"
#include "kernels/copies/fold_plan.h"
#include "kernels/copies/remap_plan.h"
#include "kernels/copies/transpose_plan.h"

namespace surefoot::kernels::copies {
namespace {

using Axes = std::vector<CopyAxis>;  // from the innermost

constexpr int64_t kTarget = int64_t{1} << 44;
constexpr int64_t kSource = int64_t{1} << 45;
constexpr int64_t kFilled = -1;

// Planners never follow an address.
std::byte* address(int64_t value) { return reinterpret_cast<std::byte*>(value); }

CopyAxis plain(int64_t size, int64_t stride_bytes) { return CopyAxis::plain(size, stride_bytes); }

Copy copy_of(const Axes& axes, int element_bytes, Edge edge = Edge::kFill, int64_t offset = 0) {
  Copy copy{.target = address(kTarget),
            .source = address(kSource + offset),
            .word_bytes = element_bytes,
            .edge = edge};
  for (const CopyAxis& axis : axes) copy.add(axis);
  return copy;
}

// As the backend does it.
void add_launches(Copy copy, const Tuning& tuning, std::vector<Copy>& launches) {
  if (const auto halves = copy.split(tuning)) {
    add_launches(halves->first, tuning, launches);
    return add_launches(halves->second, tuning, launches);
  }
  copy.widen();
  launches.push_back(copy);
}

// The address from which a byte of the target comes, by the definitions of the edges.
int64_t defined_source(const Axes& axes, int element_bytes, Edge edge, int64_t byte) {
  int64_t source = kSource + byte % element_bytes;
  int64_t position = byte / element_bytes;
  for (const CopyAxis& axis : axes) {
    const int64_t last = axis.source_size - 1;
    int64_t at = position % axis.size - axis.lead;
    position /= axis.size;
    if (edge == Edge::kFill && (at < 0 || at > last)) return kFilled;
    if (edge == Edge::kWrap) at = (at + axis.source_size) % axis.source_size;
    if (edge == Edge::kClamp) at = std::clamp<int64_t>(at, 0, last);
    if (edge == Edge::kMirror) at = last - std::abs(last - std::abs(at));
    source += at * axis.stride_bytes;
  }
  return source;
}

// The same by the plans, in the kernel's 32 bits.
int64_t planned_source(const std::vector<Copy>& launches, int64_t byte) {
  const auto after = std::ranges::upper_bound(launches, address(kTarget + byte), {}, &Copy::target);
  const RemapPlan plan = plan_remap(*std::prev(after));
  const int64_t own = address(kTarget + byte) - plan.target;
  const int64_t unit = plan.path == RemapPath::kPatterns ? kMaxWordBytes : plan.word_bytes;
  auto position = static_cast<uint32_t>(own / unit);
  EXPECT_LT(position, plan.words);
  int64_t source = reinterpret_cast<int64_t>(plan.source) + own % plan.word_bytes +
                   plan.pattern_bytes[own % unit / plan.word_bytes];
  for (const RemapAxis& axis : std::span(plan.axes, plan.rank)) {
    const auto [rest, coordinate] = axis.size.divmod(position);
    const int32_t at = axis.map(static_cast<int32_t>(coordinate));
    if (at < 0) return kFilled;
    source += at * axis.stride_bytes;
    position = rest;
  }
  return source;
}

void expect_right_sources(const Axes& axes, int element_bytes, Edge edge, const Tuning& tuning,
                          std::mt19937_64& random) {
  std::vector<Copy> launches;
  add_launches(copy_of(axes, element_bytes, edge), tuning, launches);
  int64_t bytes = element_bytes;
  for (const CopyAxis& axis : axes) bytes *= axis.size;
  std::vector<int64_t> probes;
  int64_t covered = 0;
  for (const Copy& launch : launches) {
    ASSERT_EQ(launch.target, address(kTarget + covered));
    ASSERT_LE(launch.words(), max_launch_items(tuning));
    probes.push_back(covered);
    covered += launch.words() * launch.word_bytes;
    probes.push_back(covered - 1);
  }
  ASSERT_EQ(covered, bytes);
  for (int i = 0; i < 50; ++i) probes.push_back(static_cast<int64_t>(random() % bytes));
  for (const int64_t byte : probes) {
    ASSERT_EQ(planned_source(launches, byte), defined_source(axes, element_bytes, edge, byte));
  }
}

CopyAxis random_axis(int64_t size, int64_t stride_bytes, Edge edge, std::mt19937_64& random) {
  const auto below = [&](int64_t bound) { return static_cast<int64_t>(random() % bound); };
  if (below(3) == 0) return plain(size, stride_bytes);
  if (edge == Edge::kWrap) return {size, stride_bytes, size, below(size)};
  const int64_t before = below(2 * size - 1) - (size - 1);
  const int64_t after = std::max(below(2 * size - 1) - (size - 1), 1 - size - before);
  return {before + size + after, stride_bytes, size, before};
}

// `sides` are the most that the source's may be.
void expect_right_at_random(const std::vector<int64_t>& sides, const Tuning& tuning) {
  std::mt19937_64 random(sides.size());
  for (int i = 0; i < 200; ++i) {
    const auto edge = static_cast<Edge>(i % 4);
    const int element_bytes = 1 << random() % 5;
    Axes axes;
    int64_t stride = element_bytes * (random() % 4 == 0 ? 3 : 1);
    for (const int64_t side : sides) {
      const int64_t size = random() % 2 == 0 ? side : 1 + static_cast<int64_t>(random() % side);
      axes.push_back(random_axis(size, stride, edge, random));
      stride *= size + (random() % 4 == 0 ? 1 : 0);
    }
    SCOPED_TRACE(i);
    expect_right_sources(axes, element_bytes, edge, tuning, random);
  }
}

TEST(Copy, MergingWideningAndSplittingChangeNoByte) {
  expect_right_at_random({16, 4, 3, 2}, {});
  expect_right_at_random({2, 2, 8}, {});
  expect_right_at_random({2048, 3}, {.copy_max_launch_kibi_items = 1});
}

TEST(Copy, ALaunchMayHoldOneWordOfPaddingAndNothingElse) {
  std::mt19937_64 random;
  expect_right_sources({{1025, 4, 1024, 0}}, 4, Edge::kFill, {.copy_max_launch_kibi_items = 1},
                       random);
}

TEST(Copy, IsRightPast32Bits) {
  expect_right_at_random({int64_t{1} << 33}, {});
  expect_right_at_random({int64_t{1} << 32, 2}, {});
  expect_right_at_random({1 << 12, 1 << 12, 1 << 8}, {});
}

TEST(Copy, WidensAsFarAsEveryAddressAllows) {
  const auto word = [](int64_t pitch_bytes, int64_t offset) {
    Copy copy = copy_of({plain(64, 2), plain(5, pitch_bytes)}, 2, Edge::kFill, offset);
    copy.widen();
    return copy.word_bytes;
  };
  EXPECT_EQ(word(256, 0), 16);
  EXPECT_EQ(word(264, 0), 8);
  EXPECT_EQ(word(256, 2), 2);
}

TEST(Remap, PacksNarrowWordsWhereItCan) {
  const auto path = [](const Axes& axes) { return plan_remap(copy_of(axes, 2)).path; };
  EXPECT_EQ(path({plain(9, 2), plain(5, 22)}), RemapPath::kRuns);
  EXPECT_EQ(path({plain(24, 0), plain(5, 2)}), RemapPath::kPatterns);
  EXPECT_EQ(path({plain(2, 1000), plain(12, 2)}), RemapPath::kPatterns);
  EXPECT_EQ(path({plain(6, 1000), plain(12, 2)}), RemapPath::kWords);
}

TEST(Transpose, TakesOnlyWhatFillsItsTiles) {
  const auto is_tiled = [](int64_t rows, int64_t columns) {
    const Axes axes{plain(rows, 4 * columns), plain(columns, 4), plain(9, 4 * rows * columns)};
    return plan_transpose(copy_of(axes, 4), {}).has_value();
  };
  EXPECT_TRUE(is_tiled(100, 100));
  EXPECT_TRUE(is_tiled(3, 5000));
  EXPECT_TRUE(is_tiled(5000, 3));
  EXPECT_FALSE(is_tiled(5, 7));
  EXPECT_FALSE(plan_transpose(copy_of({plain(100, 4), plain(100, 800)}, 4), {}));
}

TEST(Transpose, EveryTileFitsSharedMemory) {
  for (int word = 1; word <= kMaxWordBytes; word *= 2) {
    for (int64_t rows = 2; rows <= 8192; rows *= 2) {
      const int64_t columns = 16384 / rows;
      const auto plan =
          plan_transpose(copy_of({plain(rows, word * columns), plain(columns, word)}, word), {});
      if (!plan) FAIL() << rows << " rows of " << word << " bytes";
      const int last = ((1 << plan->side_bits[0]) - 1) * plan->write.fast.shared_stride_bytes +
                       ((1 << plan->side_bits[1]) - 1) * plan->write.slow.shared_stride_bytes;
      EXPECT_LE(last + word, kTileBytes + kTilePaddingBytes);
    }
  }
}

FoldPlan fold_of(int64_t planes, int64_t width) {
  Fold fold{address(kTarget), address(kSource), Dtype::kFloat, Edge::kMirror, 1};
  fold.axes[0] = {width, 1, 1, width + 2, 1};
  fold.planes = {planes, width + 2, width, planes, 0};
  return plan_fold(fold, 0, {});
}

TEST(Fold, CountsIn64BitsOnlyWhereItMust) {
  EXPECT_TRUE(fold_of(512, 1 << 20).narrow);
  const FoldPlan large = fold_of(4096, 1 << 20);
  EXPECT_FALSE(large.narrow);
  EXPECT_EQ(large.items * large.planes_per_thread, int64_t{1} << 32);
}

TEST(Fold, NeverGroupsMorePlanesThanThereAre) {
  for (int64_t planes = 1; planes < 20; ++planes) {
    EXPECT_LE(fold_of(planes, 1 << 20).planes_per_thread, planes);
  }
}

TEST(Borders, TakeOnlyThePointsWithManyTaps) {
  const auto blocks = [](Edge edge, int64_t pad) {
    Fold fold{address(kTarget), address(kSource), Dtype::kFloat, edge, 2};
    fold.axes[0] = fold.axes[1] = {1000, 1, 1, 1000 + 2 * pad, pad};
    const auto plan = plan_borders(fold, {.fold_max_own_taps = 16});
    return plan ? plan->grid.blocks : 0;
  };
  EXPECT_EQ(blocks(Edge::kClamp, 3), 0);
  EXPECT_EQ(blocks(Edge::kClamp, 4), 4);  // the corners
  EXPECT_GT(blocks(Edge::kClamp, 16), 8);
  EXPECT_EQ(blocks(Edge::kMirror, 16), 0);
}

}  // namespace
}  // namespace surefoot::kernels::copies
