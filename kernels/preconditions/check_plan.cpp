#include "kernels/preconditions/check_plan.h"

#include <algorithm>
#include <bit>

namespace surefoot::kernels::preconditions {
namespace {

// Unmeasured. A warp reads this many in two trips, which is about what joining parts costs.
constexpr int64_t kShortestPart = int64_t{2} * kLoadsInFlight * kWarpSize;

int lanes_for(int64_t loads) {
  const auto wanted = static_cast<uint64_t>(ceil_div<int64_t>(loads, kLoadsInFlight));
  return static_cast<int>(std::min<uint64_t>(std::bit_ceil(wanted), kWarpSize));
}

}  // namespace

int64_t entries_to_report_on(int64_t rows, int64_t length) {
  return rows * round_up<int64_t>(length, int64_t{kLoadsInFlight} * lanes_for(length));
}

RowSplit split_rows(int64_t rows, int64_t length, const DeviceLimits& limits) {
  RowSplit split;
  split.team_lanes = lanes_for(length);
  // One block joins the parts, so there are no more of them than half a wave has warps.
  const int64_t most_parts = limits.resident_threads() / kWarpSize / 2 / rows;
  const int64_t parts = std::max<int64_t>(std::min(length / kShortestPart, most_parts), 1);
  split.part_length = round_up<int64_t>(ceil_div(length, parts), kWarpSize);
  split.parts = FastDivisor(ceil_div(length, split.part_length));
  // The block takes as many rows at once as it can, since each turn waits for memory.
  const auto lanes_per_row = static_cast<uint64_t>(std::max<int64_t>(kThreads / rows, 1));
  split.joining_lanes =
      std::min(lanes_for(split.parts.value()), static_cast<int>(std::bit_floor(lanes_per_row)));
  split.grid = strided_grid(rows * split.parts.value() * split.team_lanes, kThreads, limits);
  return split;
}

}  // namespace surefoot::kernels::preconditions
