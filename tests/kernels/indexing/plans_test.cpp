#include <gtest/gtest.h>

#include <vector>

#include "kernels/indexing/scatter/scatter_plan.h"

namespace surefoot::kernels::indexing {
namespace {

struct Rows {
  int64_t count = 1000;
  int64_t width = 64;
  int element_bytes = 4;
  int64_t table_rows = 5000;
  uintptr_t table_address = 4096;
};

// table[index] against a contiguous [count, width]. Planners never follow the addresses.
IndexedSpace space_of(const Rows& rows) {
  const int64_t row_bytes = rows.width * rows.element_bytes;
  IndexedSpace space;
  space.direct = reinterpret_cast<std::byte*>(uintptr_t{8192});
  space.table = reinterpret_cast<std::byte*>(rows.table_address);
  space.element_bytes = rows.element_bytes;
  space.lists.count = 1;
  space.lists.lists[0].bound = rows.table_rows;
  space.lists.lists[0].entries = rows.count;
  space.lists.lists[0].strides[0] = 1;
  space.steps[0] = row_bytes;
  space.add({rows.count, row_bytes, 0, {1}});
  space.add({rows.width, rows.element_bytes, rows.element_bytes, {}});
  return space;
}

template <class Plan>
Plan planned(const std::optional<Plan>& plan) {
  if (!plan.has_value()) throw std::logic_error("the planner gave up");
  return *plan;
}

MovePlan move_of(const Rows& rows) {
  IndexedSpace space = space_of(rows);
  return planned(plan_move(space, MoveDirection::kRead, {}, {}, {}));
}

template <class Plan = AtomicRowsPlan>
Plan atomic_of(const Rows& rows, const DeviceLimits& limits = {}) {
  IndexedSpace space = space_of(rows);
  return std::get<Plan>(planned(plan_atomic(space, Dtype::kFloat, {}, limits, {})));
}

int64_t atomic_blocks(const Rows& rows) {
  if (rows.width == 1) return atomic_of<AtomicSinglesPlan>(rows).grid.blocks;
  return int64_t{atomic_of(rows).grid.blocks} * atomic_of(rows).column_blocks;
}

std::optional<PartitionedPlan> partitioned_of(const Rows& rows) {
  return plan_partitioned(space_of(rows), Dtype::kFloat, {}, /*has_groups=*/true, {}, {});
}

SortedScatterPlan sorted_of(const Rows& rows, Dtype dtype) {
  IndexedSpace space = space_of(rows);
  return planned(plan_sorted_scatter(space, dtype, {}, {}));
}

TEST(MovePlan, TakesTheWidestWordThatAlignmentAllows) {
  EXPECT_EQ(move_of({}).word_bytes, 16);
  EXPECT_EQ(move_of({.table_address = 4104}).word_bytes, 8);
  EXPECT_EQ(move_of({.width = 3}).word_bytes, 4);
  EXPECT_EQ(move_of({.width = 3, .element_bytes = 1}).word_bytes, 1);
}

TEST(MovePlan, RealignsOnlyLongMisalignedRows) {
  EXPECT_EQ(move_of({.width = 23, .table_address = 4100}).realigned_run_bytes, 0);
  EXPECT_EQ(move_of({.width = 24, .table_address = 4100}).realigned_run_bytes, 96);
  EXPECT_EQ(move_of({.width = 1024}).realigned_run_bytes, 0);
}

TEST(MovePlan, MergesAnExpandedIndexIntoRows) {
  IndexedSpace space = space_of({});
  space.axes[1] = {8, 32, 32, {}};
  space.add({8, 4, 4, {}});
  const MovePlan plan = planned(plan_move(space, MoveDirection::kRead, {}, {}, {}));
  EXPECT_EQ(plan.walk.rank, 2);
  EXPECT_EQ(plan.word_bytes, 16);
}

TEST(MovePlan, LocatesAColumnOnceForSeveralRows) {
  const auto columns_of = [](int64_t rows, int element_bytes) {
    IndexedSpace space = space_of({.count = 200, .width = 1, .element_bytes = element_bytes});
    space.add({rows, 200 * element_bytes, 5000 * element_bytes, {}});
    return planned(plan_move(space, MoveDirection::kRead, {}, {}, {}));
  };
  EXPECT_EQ(columns_of(kRepeatsPerThread + 1, 4).walk.items, 400);
  EXPECT_EQ(columns_of(kRepeatsPerThread - 1, 4).repeat.size, 0U);
  EXPECT_EQ(columns_of(1000, 8).repeat.size, 0U);
}

TEST(MovePlan, StaysNarrowForAHugeTableButNotAHugeResult) {
  EXPECT_TRUE(move_of({.table_rows = int64_t{1} << 30}).narrow);
  EXPECT_TRUE(move_of({.count = int64_t{1} << 24}).narrow);
  EXPECT_FALSE(move_of({.count = (int64_t{1} << 24) + 1}).narrow);
  EXPECT_FALSE(move_of({.table_rows = int64_t{1} << 32}).narrow);
}

TEST(Plans, FillTheDeviceWhetherTallOrWide) {
  const auto multiprocessors = static_cast<unsigned>(DeviceLimits{}.multiprocessors);
  for (const Rows rows : {Rows{.count = 1 << 20, .width = 1}, Rows{.count = 2, .width = 1 << 20}}) {
    EXPECT_GE(move_of(rows).grid.blocks, multiprocessors);
    EXPECT_GE(atomic_blocks(rows), multiprocessors);
    EXPECT_GE(sorted_of(rows, Dtype::kFloat).first_pass.grid().blocks, multiprocessors);
  }
}

TEST(Plans, FillTheDeviceAtAnyRowWidth) {
  const int multiprocessors = DeviceLimits{}.multiprocessors;
  for (const int64_t width : {1, 2, 3, 20, 59, 64, 257, 4096}) {
    const Rows rows{.count = std::max<int64_t>((1 << 23) / width, 1 << 12), .width = width};
    EXPECT_GE(atomic_blocks(rows), multiprocessors) << width;
    EXPECT_GE(sorted_of(rows, Dtype::kFloat).first_pass.grid().blocks, multiprocessors) << width;
  }
}

TEST(Gate, SmallIndexSetsNeedNoCheckPass) {
  EXPECT_EQ(gate_for(space_of({.count = Tuning().check_max_entries_per_block}).lists, {}),
            Gate::kSelfCheck);
  EXPECT_EQ(gate_for(space_of({.count = Tuning().check_max_entries_per_block + 1}).lists, {}),
            Gate::kFailureFlag);
}

TEST(Gate, BoundsWhatAllTheBlocksRead) {
  const IndexLists lists = space_of({.count = Tuning().check_max_entries_per_block / 2}).lists;
  EXPECT_EQ(gate_for(lists, {}, 2 * Tuning().check_max_blocks), Gate::kSelfCheck);
  EXPECT_EQ(gate_for(lists, {}, 2 * Tuning().check_max_blocks + 1), Gate::kFailureFlag);
}

TEST(AtomicPlan, UsesVectorAtomicsOnlyWhereTheyExistAndAlign) {
  EXPECT_EQ(atomic_of({}).cell, Cell::kQuad);
  EXPECT_EQ(atomic_of({}, {.major_capability = 8}).cell, Cell::kSpread);
  EXPECT_EQ(atomic_of({.table_address = 4104}).cell, Cell::kSpread);
}

TEST(AtomicPlan, SpreadsOnlyLongRows) {
  EXPECT_EQ(
      atomic_of({.width = Tuning().atomic_min_spread_elements - 1, .table_address = 4100}).cell,
      Cell::kElement);
  EXPECT_EQ(atomic_of({.width = Tuning().atomic_min_spread_elements, .table_address = 4100}).cell,
            Cell::kSpread);
}

TEST(AtomicPlan, TakesQuadsOfAHalfTypeIntoAFloatCopy) {
  const auto cell_of = [](int64_t width, uintptr_t source_address) {
    IndexedSpace space = space_of({.width = width, .element_bytes = 2});
    space.direct = reinterpret_cast<std::byte*>(source_address);
    space.steps[0] *= 2;
    space.axes[1].table *= 2;
    return std::get<AtomicRowsPlan>(planned(plan_atomic(space, Dtype::kHalf, {}, {}, {}))).cell;
  };
  EXPECT_EQ(cell_of(20, 8), Cell::kQuad);
  EXPECT_EQ(cell_of(20, 4), Cell::kSpread);
  EXPECT_EQ(cell_of(22, 8), Cell::kSpread);
}

TEST(AtomicPlan, TakesSinglesOnlyWithNarrowOffsets) {
  EXPECT_EQ(atomic_of<AtomicSinglesPlan>({.width = 1}).bins, 0);
  EXPECT_EQ(atomic_of({.width = 2}).cell, Cell::kElement);
  EXPECT_EQ(atomic_of({.count = int64_t{1} << 31, .width = 1}).cell, Cell::kElement);
}

TEST(AtomicPlan, BinsOnlyATableThatFitsSharedMemory) {
  const auto bins_of = [](int64_t table_rows) {
    return atomic_of<AtomicSinglesPlan>({.count = 1 << 20, .width = 1, .table_rows = table_rows})
        .bins;
  };
  EXPECT_EQ(bins_of(8192), 8192);
  EXPECT_EQ(bins_of(8193), 0);
}

TEST(PartitionedPlan, TakesAGroupOnlyIfItsWordsFitSharedMemory) {
  EXPECT_TRUE(partitioned_of({.count = kMaxGroupRows}).has_value());
  EXPECT_FALSE(partitioned_of({.count = kMaxGroupRows + 1}).has_value());
}

TEST(PartitionedPlan, HasEnoughPartitionsForAKeyToFitItsWord) {
  const PartitionedPlan plan = planned(partitioned_of({.count = 32, .table_rows = 1 << 30}));
  EXPECT_LT((1 << 30) / plan.partitions.value(), kPaddingWord >> plan.place_bits);
  EXPECT_FALSE(partitioned_of({.count = 4096, .table_rows = 1 << 30}).has_value());
}

TEST(PartitionedPlan, FillsAboutOneWave) {
  for (const int64_t width : {4, 64, 1024}) {
    const unsigned blocks = planned(partitioned_of({.count = 4096, .width = width})).grid.blocks;
    EXPECT_GE(blocks, 100U) << width;
    EXPECT_LE(blocks, 132U) << width;
  }
}

TEST(PartitionedPlan, CountsOnTwoBlocksOnlyIfSharedMemoryHoldsThem) {
  const auto blocks_on_a_t4 = [](int64_t count) {
    const DeviceLimits t4{40, 1024, 7, 64 * 1024};
    return planned(plan_partitioned(space_of({.count = count}), Dtype::kFloat, {Reduce::kProduct},
                                    /*has_groups=*/true, t4, {}))
        .grid.blocks;
  };
  EXPECT_GT(blocks_on_a_t4(4096), 40U);
  EXPECT_LE(blocks_on_a_t4(4097), 40U);
}

TEST(AtomicPlan, MergesAWholeWarpOfRowsInALargeCall) {
  EXPECT_EQ(atomic_of({.count = 1 << 19}).rows_per_warp, kWarpSize);
  EXPECT_LT(atomic_of({.count = 100}).rows_per_warp, kWarpSize);
}

template <class Plan>
bool takes(const Rows& rows, const Scatter& scatter, const Tuning& tuning = {}) {
  IndexedSpace space = space_of(rows);
  return std::holds_alternative<Plan>(planned(plan_scatter(space, scatter, {}, tuning)));
}

TEST(ScatterPlan, TakesAtomicsUnlessTheOrderMattersOrThereAreNone) {
  EXPECT_TRUE(takes<AtomicScatterPlan>({}, {Dtype::kFloat, {}, false}));
  EXPECT_TRUE(takes<PartitionedPlan>({}, {Dtype::kFloat, {}, true}));
  EXPECT_TRUE(takes<PartitionedPlan>({}, {Dtype::kFloat, {Reduce::kProduct}, false}));
  EXPECT_TRUE(takes<SortedScatterPlan>({.count = 20000}, {Dtype::kFloat, {}, true}));
}

TEST(ScatterPlan, StagesOnlyAGaplessTableThatCostsLessThanASort) {
  const Rows rows{.count = 20000, .width = 48, .element_bytes = 2};
  const auto half_sum = [](int64_t elements) { return Scatter{Dtype::kHalf, {}, false, elements}; };
  const int64_t most =
      Tuning().staged_elements_per_sort + Tuning().staged_elements_per_row * rows.count;
  EXPECT_TRUE(takes<StagedPlan>(rows, half_sum(most)));
  EXPECT_TRUE(takes<SortedScatterPlan>(rows, half_sum(most + rows.width)));
  EXPECT_TRUE(takes<SortedScatterPlan>(rows, half_sum(0)));
  EXPECT_TRUE(takes<SortedScatterPlan>(rows, {Dtype::kHalf, {}, true, most}));
}

TEST(SortedScatterPlan, KeysAreRowNumbers) {
  const SortedScatterPlan plan = sorted_of({.element_bytes = 2}, Dtype::kBFloat16);
  EXPECT_EQ(plan.keys.sort.no_key, 5000U);
  EXPECT_EQ(plan.first_pass.row.vector, 8);
}

TEST(SortedScatterPlan, GivesEachElementOfASpreadRowToOneLane) {
  for (const int64_t width : {3, 5, 6, 7, 9, 59}) {
    const SortedPassPlan plan = sorted_of({.width = width}, Dtype::kFloat).first_pass;
    std::vector<int> owners(width);
    for (const Spread::Quarter& quarter : plan.spread.quarters) {
      for (int64_t column = 0; column < plan.row.columns; ++column) {
        owners.at(quarter.table_bytes / 4 + column) += column >= quarter.first_column ? 1 : 0;
      }
    }
    EXPECT_EQ(owners, std::vector<int>(width, 1)) << width;
  }
}

TEST(SortedScatterPlan, BlocksCoverEveryRowWithFewIdleLanes) {
  for (int64_t columns = 1; columns < 200; ++columns) {
    const SortedPassGrid grid =
        sorted_of({.count = 1 << 16, .width = 4 * columns}, Dtype::kFloat).first_pass.grid();
    EXPECT_LE(grid.lanes * kSpanChunks * grid.spans, kMaxSortedThreads);
    EXPECT_TRUE(grid.lanes * kSpanChunks * grid.spans % kWarpSize == 0);
    EXPECT_GE(grid.lanes * grid.tiles.value(), columns);
    EXPECT_LT(grid.lanes * grid.tiles.value(), columns + grid.tiles.value());
  }
}

TEST(SortedScatterPlan, OneSpanLeavesNoPartialResults) {
  EXPECT_EQ(sorted_of({.count = kSpanEntries}, Dtype::kFloat).first_pass.num_partials(), 0);
  EXPECT_EQ(sorted_of({.count = kSpanEntries + 1}, Dtype::kFloat).first_pass.num_partials(), 4);
}

TEST(SortedScatterPlan, FourMillionRowsTakeThreePasses) {
  SortedPassPlan pass = sorted_of({.count = 1 << 22}, Dtype::kFloat).first_pass;
  int passes = 1;
  for (; pass.num_partials() != 0; ++passes) {
    pass.partial_entries.size = pass.num_partials();
    pass = next_pass(pass);
  }
  EXPECT_EQ(passes, 3);
}

TEST(SortedScatterPlan, GivesUpWhenAKeyWouldNotFit) {
  IndexedSpace space = space_of({.table_rows = int64_t{1} << 32});
  EXPECT_FALSE(plan_sorted_scatter(space, Dtype::kFloat, {}, {}).has_value());
}

}  // namespace
}  // namespace surefoot::kernels::indexing
