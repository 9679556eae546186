#include "kernels/pooling/window_plan.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>

namespace surefoot::kernels::pooling {
namespace {

constexpr int kMaxParts = 256;

// A thread has 16 bytes or more in flight, so half of the resident threads saturate memory.
int64_t enough_threads(const DeviceLimits& limits) { return limits.resident_threads() / 2; }

int64_t sums_bytes(const WindowLayout& layout) {
  return layout.vector_size * size_of(accumulator_of(layout.dtype));
}

int64_t threads_per_row(const WindowLayout& layout) {
  return layout.minor.groups * layout.major.groups * layout.depth.targets * layout.columns.targets;
}

Grid grid_for(int64_t threads, int64_t block_threads) {
  return {static_cast<unsigned>(ceil_div(threads, block_threads)),
          static_cast<unsigned>(block_threads)};
}

// The rows of the ring that lets a walk sum each source row once, or 0 if none is needed or fits.
int ring_rows(const WindowLayout& layout) {
  const int64_t overlap = layout.rows.taps.overlap();
  if (overlap == 0 || layout.rows.targets == 1) return 0;
  const int64_t rows = int64_t{1} << log2_ceil(overlap);
  return rows * sums_bytes(layout) * kWarpSize <= kDefaultBlockSharedBytes ? rows : 0;
}

Strips cut_strips(const WindowLayout& layout, int64_t most_rows) {
  Strips plan{layout};
  const int64_t strips = ceil_div(layout.rows.targets, most_rows);
  plan.strip_rows = ceil_div(layout.rows.targets, strips);
  (layout.minor_is_innermost ? plan.inner_groups : plan.outer_groups) =
      FastDivisor(layout.minor.groups);
  plan.columns = FastDivisor(layout.columns.targets);
  plan.strips = FastDivisor(strips);
  plan.slices = FastDivisor(layout.depth.targets);
  plan.count = threads_per_row(layout) * strips;

  const bool forward = layout.direction == PoolDirection::kForward;
  const int64_t width = layout.columns.taps.longest();
  if (!forward) plan.tap_weight = Real(1 / layout.divisor.as<double>());
  plan.widest_row = width;
  plan.one_batch =
      width <= kTapBatch && is_trivial(layout.depth) && (forward || !layout.divisors_differ);
  return plan;
}

// The tallest strips that still give a walk enough threads.
int64_t filling_strip_rows(const WindowLayout& layout, const DeviceLimits& limits,
                           const Tuning& tuning) {
  const int64_t warps = limits.multiprocessors * tuning.pool_min_warps_per_multiprocessor;
  return ceil_div(layout.rows.targets, ceil_div(warps * kWarpSize, threads_per_row(layout)));
}

// The most targets whose taps are sure to lie within `source_rows`, which may be none.
int64_t targets_within(const WindowAxis& axis, int64_t source_rows) {
  const auto fits = [&](int64_t targets) { return axis.taps.longest(targets) <= source_rows; };
  const auto counts = std::views::iota(int64_t{1}, axis.targets + 1);
  return std::ranges::partition_point(counts, fits) - counts.begin();
}

// A walk is better if strips that repeat few source rows fill the device, and rings let them.
bool is_better_walked(const WindowLayout& layout, const DeviceLimits& limits,
                      const Tuning& tuning) {
  const Intervals& taps = layout.rows.taps;
  if (taps.longest() <= (taps.overlap() == 0 ? 2 : 1)) return true;
  const int ring = ring_rows(layout);
  const int64_t ring_threads =
      limits.block_shared_bytes / std::max<int64_t>(ring * sums_bytes(layout), 1);
  return (ring != 0 || taps.overlap() == 0) &&
         ring_threads >= kWarpSize * tuning.pool_min_warps_per_multiprocessor / 2 &&
         filling_strip_rows(layout, limits, tuning) >=
             std::min(layout.rows.targets, tuning.pool_min_walk_rings * std::max(ring, 1));
}

// A block has up to `most_lanes` strips.
std::optional<SharedStripPlan> plan_shared_strips(const WindowLayout& layout, int most_lanes,
                                                  const DeviceLimits& limits,
                                                  const Tuning& tuning) {
  const Intervals& taps = layout.rows.taps;
  // Narrower blocks have more threads to a strip, and down to 8 lanes loads still coalesce. Shorter
  // strips sum more source rows twice, so they come last.
  std::optional<SharedStripPlan> best;
  const int64_t wanted_rows = taps.longest() + tuning.pool_shared_overlaps * taps.overlap();
  const auto fills_device = [&](int lanes, int64_t source_rows) {
    // In a gradient, a source row may serve any number of targets.
    const int64_t rows = std::min(targets_within(layout.rows, source_rows), 2 * source_rows);
    if (rows < (taps.overlap() == 0 || layout.rows.targets == 1 ? 1 : 2)) return false;
    best = SharedStripPlan{cut_strips(layout, rows), lanes};
    best->shared_bytes = taps.longest(best->strip_rows) * lanes * sums_bytes(layout);
    best->grid = {static_cast<unsigned>(ceil_div<int64_t>(best->count, lanes)),
                  kSharedStripThreads};
    return std::cmp_greater_equal(best->grid.blocks, limits.multiprocessors);
  };
  for (int lanes = most_lanes; lanes >= (best ? 8 : 1); lanes /= 2) {
    const int64_t members = kSharedStripThreads / lanes;
    const int64_t most_rows = kDefaultBlockSharedBytes / (lanes * sums_bytes(layout));
    int64_t rows =
        std::min({round_up(wanted_rows, members), round_up(taps.limit, members), most_rows});
    if (fills_device(lanes, rows) && most_rows >= std::min(wanted_rows, taps.limit)) break;
    if (members >= wanted_rows) break;
    while (lanes <= 8 && rows > members && !fills_device(lanes, rows)) rows -= members;
  }
  return best;
}

WindowWalkPlan plan_walk(const WindowLayout& layout, const DeviceLimits& limits,
                         const Tuning& tuning) {
  const int ring = ring_rows(layout);
  const int64_t longest = ring == 0 && layout.vector_size > 1
                              ? tuning.pool_disjoint_strip_rows
                              : std::max<int64_t>(tuning.pool_overlapping_strip_rows, 2 * ring);
  WindowWalkPlan plan{
      cut_strips(layout, std::min(longest, filling_strip_rows(layout, limits, tuning)))};
  plan.ring_rows = plan.strip_rows == 1 ? 0 : ring;

  const int64_t ring_bytes = plan.ring_rows * sums_bytes(layout);
  int block_threads = kWalkThreads;
  while (block_threads > kWarpSize && (block_threads * ring_bytes > kDefaultBlockSharedBytes ||
                                       plan.count < block_threads * limits.multiprocessors)) {
    block_threads /= 2;
  }
  plan.shared_bytes = block_threads * ring_bytes;
  plan.grid = grid_for(plan.count, block_threads);
  return plan;
}

bool has_wide_planar_steps(const WindowLayout& layout, int64_t wide_step) {
  const Intervals& taps = layout.columns.taps;
  return !layout.minor_is_innermost && taps.longest() >= wide_step &&
         taps.step >= wide_step * taps.divisor.value();
}

std::optional<TeamPlan> plan_teams(const WindowLayout& layout, const DeviceLimits& limits,
                                   const Tuning& tuning) {
  if (layout.direction == PoolDirection::kBackward) return std::nullopt;
  const int64_t width = layout.columns.taps.longest();
  const int64_t height = layout.rows.taps.longest();

  // Planar members take neighbouring columns, two or more each, to make the loads coalesce.
  const int coalescing =
      layout.minor_is_innermost ? 0 : log2_floor(std::clamp<int64_t>(width / 2, 1, kWarpSize));
  int bits = has_wide_planar_steps(layout, tuning.pool_wide_step_elements) ? coalescing : 0;
  const int64_t taps = width * height * layout.depth.taps.longest();
  if (bits == 0 && taps < tuning.pool_large_window_taps) return std::nullopt;
  const int64_t threads = threads_per_row(layout) * layout.rows.targets;
  const auto pays_to_double = [&](int64_t taps_each) {
    return (threads << bits) < enough_threads(limits) && (taps >> (bits + 1)) >= taps_each &&
           bits < log2_floor(width) + log2_floor(height);
  };

  TeamPlan plan{layout};
  if (layout.minor_is_innermost) {
    plan.team.group_bits = std::min(log2_ceil(layout.minor.groups), kMaxGroupBits);
  }
  while (plan.team.group_bits + bits < kTeamBlockBits &&
         pays_to_double(tuning.pool_taps_per_member))
    ++bits;
  if (bits == 0) return std::nullopt;
  plan.team.member_bits = bits;
  while (plan.parts < kMaxParts && pays_to_double(tuning.pool_taps_per_part))
    plan.parts = 2 << (bits++ - plan.team.member_bits);

  // Past what coalescing needs, split the rows first: that leaves the inner loop long.
  plan.column_bits = std::max(std::min(coalescing, bits), bits - log2_floor(height));

  const int64_t outer_groups = ceil_div(layout.minor.groups, int64_t{1} << plan.team.group_bits);
  plan.columns = FastDivisor(layout.columns.targets);
  plan.rows = FastDivisor(layout.rows.targets);
  plan.slices = FastDivisor(layout.depth.targets);
  plan.outer_groups = FastDivisor(outer_groups);
  plan.windows = threads / layout.minor.groups * outer_groups;
  if (plan.parts > 1) {
    plan.partials_bytes = plan.parts * (plan.windows << plan.team.group_bits) * sums_bytes(layout);
  }
  plan.grid = grid_for(plan.windows << (plan.team.bits()), kTeamThreads);
  return plan;
}

std::optional<RowMeanPlan> plan_row_means(const WindowLayout& layout, const DeviceLimits& limits,
                                          const Tuning& tuning) {
  const WindowAxis& row = layout.columns;
  const bool is_matrix = layout.direction == PoolDirection::kForward && is_trivial(layout.depth) &&
                         is_trivial(layout.rows) && is_global(row) && layout.major.groups == 1 &&
                         layout.major.step == 1 && row.source_stride_bytes == size_of(layout.dtype);
  if (!is_matrix) return std::nullopt;

  const int64_t rows = layout.minor.last + layout.minor.step;
  const int64_t row_bytes = row.taps.limit * size_of(layout.dtype);
  const int member_bits =
      log2_floor(std::clamp<int64_t>(row_bytes / tuning.pool_min_row_share_bytes, 1, kWarpSize));
  const int64_t threads = rows << member_bits;
  const bool too_few_threads = threads < enough_threads(limits) / 4 &&
                               (row_bytes >> member_bits) > tuning.pool_max_row_share_bytes;
  if (too_few_threads || std::max(threads, row_bytes) > kMaxNarrowOffset / 2) return std::nullopt;

  return RowMeanPlan{layout.source,
                     layout.target,
                     layout.minor.source_stride_bytes,
                     layout.minor.target_stride_bytes,
                     static_cast<int>(rows),
                     static_cast<int>(row.taps.limit),
                     member_bits,
                     layout.divisor,
                     layout.dtype,
                     grid_for(threads, kRowMeanThreads)};
}

// Threads share rows but not columns, so a signal whose windows overlap a lot is pooled as a column
// of an image. Each sample is then loaded once for a strip, and not once for each window.
std::optional<SharedStripPlan> plan_signal(AveragePool pool, const DeviceLimits& limits,
                                           const Tuning& tuning) {
  auto& [depth, rows, columns] = pool.axes;
  if (depth != PoolAxis{} || rows != PoolAxis{} || columns.output == 1) return std::nullopt;
  if (columns.kernel < tuning.pool_min_signal_overlap * columns.stride) return std::nullopt;
  // A walk needs only a batch or two of loads for a short window.
  if (columns.kernel < 2 * int64_t{kTapBatch}) return std::nullopt;
  // One thread sums a whole window, and only one in each stride has any. A team shares it out.
  const bool suits_teams =
      columns.stride >= tuning.pool_wide_step_elements || columns.kernel > kSharedStripThreads / 2;
  if (suits_teams && pool.direction == PoolDirection::kForward) return std::nullopt;
  std::swap(rows, columns);
  std::swap(pool.source_strides[3], pool.source_strides[4]);
  std::swap(pool.target_strides[3], pool.target_strides[4]);
  const WindowLayout layout = lay_out(pool, tuning);

  // In planes, loads coalesce along the signal, so a strip takes as much of a block as it can use.
  const int64_t planar_lanes = kSharedStripThreads >> log2_ceil(std::max(rows.input, int64_t{8}));
  const int64_t lanes =
      layout.minor_is_innermost ? int64_t{1} << log2_ceil(layout.minor.groups) : planar_lanes;
  return plan_shared_strips(layout, std::clamp<int64_t>(lanes, 1, kWarpSize), limits, tuning);
}

}  // namespace

PoolPlan plan_pool(const AveragePool& pool, const DeviceLimits& limits, const Tuning& tuning) {
  if (const auto plan = plan_signal(pool, limits, tuning)) return *plan;
  const WindowLayout layout = lay_out(pool, tuning);
  if (const auto plan = plan_row_means(layout, limits, tuning)) return *plan;
  const auto shared = is_better_walked(layout, limits, tuning)
                          ? std::nullopt
                          : plan_shared_strips(layout, kWarpSize, limits, tuning);
  // A team reads all of its window, which is a waste if most of it is shared with the next.
  const Intervals& taps = layout.rows.taps;
  const bool reuses_rows =
      2 * taps.overlap() > taps.longest() && (shared || ring_rows(layout) != 0);
  if (const auto plan = reuses_rows ? std::nullopt : plan_teams(layout, limits, tuning))
    return *plan;
  if (shared) return *shared;
  return plan_walk(layout, limits, tuning);
}

}  // namespace surefoot::kernels::pooling
