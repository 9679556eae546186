#include "kernels/copies/transpose_plan.h"

#include <algorithm>
#include <array>

namespace surefoot::kernels::copies {
namespace {

constexpr int kThreadBits = log2_floor(kTransposeThreads);
constexpr int kBankBytes = 4;

// The axis with the shortest step in the source. It is 0 if that is the target's innermost.
int source_inner_axis(const Copy& copy) {
  int best = 0;
  for (int a = 1; a < copy.rank; ++a) {
    const int64_t stride = copy.axes[a].stride_bytes;
    if (stride > 0 && stride < copy.axes[best].stride_bytes) best = a;
  }
  return best;
}

// As square as the two sizes allow.
std::array<int, 2> choose_side_bits(int64_t first_size, int64_t second_size, int word_bytes) {
  const int area_bits = log2_floor(kTileBytes / word_bytes);
  const int square_bits = ceil_div(area_bits, 2);
  const int first_bits =
      std::min(log2_ceil(first_size), std::max(square_bits, area_bits - log2_ceil(second_size)));
  return {first_bits, area_bits - first_bits};
}

// The longer side is a row in shared memory. Padding spreads the rows evenly over the banks.
std::array<int, 2> shared_strides(const std::array<int, 2>& side_bits, int word_bytes) {
  const auto [short_bits, long_bits] = std::minmax(side_bits[0], side_bits[1]);
  const int padding = std::max({(kWarpSize * kBankBytes) >> short_bits, kBankBytes, word_bytes});
  const int pitch = (word_bytes << long_bits) + padding;
  return side_bits[0] == long_bits ? std::array{word_bytes, pitch} : std::array{pitch, word_bytes};
}

// `alignment` has the address, the strides of all the other axes, and the fast one's length.
TilePass plan_pass(TileSide fast, TileSide slow, int fast_bits, int slow_bits, Alignment alignment,
                   int word_bytes) {
  const bool is_wide = fast.stride_bytes == word_bytes && alignment.word_bytes() == kMaxWordBytes;
  const int width_bits = is_wide ? log2_floor(kMaxWordBytes / word_bytes) : 0;
  const bool steps_fast = fast_bits - width_bits > kThreadBits;
  const int lane_bits = steps_fast ? kThreadBits - slow_bits : fast_bits - width_bits;
  const int step_bits = steps_fast ? lane_bits + width_bits : kThreadBits - lane_bits;
  return {fast, slow, is_wide, lane_bits, steps_fast, step_bits};
}

}  // namespace

std::optional<TransposePlan> plan_transpose(const Copy& copy, const Tuning& tuning) {
  const int across = source_inner_axis(copy);
  const auto is_plain = [](const CopyAxis& axis) { return axis.is_plain(); };
  if (across == 0 || !std::all_of(copy.axes, copy.axes + copy.rank, is_plain)) return {};
  const int word = copy.word_bytes;
  const int64_t sizes[2] = {copy.axes[0].size, copy.axes[across].size};
  const std::array side_bits = choose_side_bits(sizes[0], sizes[1], word);

  TransposePlan plan{.target = copy.target,
                     .source = copy.source,
                     .word_bytes = word,
                     .sizes = {static_cast<int32_t>(sizes[0]), static_cast<int32_t>(sizes[1])},
                     .side_bits = {side_bits[0], side_bits[1]},
                     .rank = copy.rank};
  Alignment of_source = Alignment().add(copy.source).add(sizes[1] * word);
  int64_t tiles = 1;
  int64_t target_stride = word;
  for (int a = 0; a < copy.rank; ++a) {
    const CopyAxis& axis = copy.axes[a];
    const int place = a == across ? 1 : a + (a != 0 && a < across ? 1 : 0);
    const int64_t extent = place < 2 ? int64_t{1} << side_bits[place] : 1;
    const int64_t count = ceil_div(axis.size, extent);
    plan.axes[place] = {FastDivisor(count), axis.stride_bytes * extent, target_stride * extent};
    if (a != across) of_source.add(axis.stride_bytes);
    tiles *= count;
    target_stride *= axis.size;
  }
  if (100 * copy.words() * word < tuning.copy_min_tile_percent * tiles * kTileBytes) return {};

  const std::array shared = shared_strides(side_bits, word);
  plan.read =
      plan_pass({copy.axes[across].stride_bytes, shared[1]}, {copy.axes[0].stride_bytes, shared[0]},
                side_bits[1], side_bits[0], of_source, word);
  plan.write = plan_pass(
      {word, shared[0]}, {plan.axes[1].target_stride_bytes >> side_bits[1], shared[1]},
      side_bits[0], side_bits[1], Alignment().add(copy.target).add(sizes[0] * word), word);
  plan.grid = {static_cast<unsigned>(tiles), kTransposeThreads};
  return plan;
}

}  // namespace surefoot::kernels::copies
