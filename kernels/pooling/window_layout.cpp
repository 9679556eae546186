#include "kernels/pooling/window_layout.h"

#include <algorithm>
#include <utility>

#include "kernels/pooling/team.h"

namespace surefoot::kernels::inline pooling {
namespace {

// A dimension that is not pooled.
struct Dim {
  int64_t size = 1;
  int64_t source_stride_bytes = 0;
  int64_t target_stride_bytes = 0;
};

// A dimension of one element gets stride 0, so that its stride never counts against alignment.
int64_t stride_bytes(const AveragePool& pool, int64_t size, int64_t stride) {
  return size == 1 ? 0 : stride * size_of(pool.dtype);
}

Dim plain_dim(const AveragePool& pool, int dim, int64_t size) {
  return {size, stride_bytes(pool, size, pool.source_strides[dim]),
          stride_bytes(pool, size, pool.target_strides[dim])};
}

void set_axis(WindowAxis& result, const AveragePool& pool, int index) {
  const PoolAxis& axis = pool.axes[index];
  const bool forward = pool.direction == Direction::kForward;
  if (axis == PoolAxis{}) return;
  result.targets = forward ? axis.output : axis.input;
  result.taps = forward ? windows(axis) : covering_windows(axis);
  result.extents = pool.count_include_pad ? padded_windows(axis) : windows(axis);
  result.source_stride_bytes =
      stride_bytes(pool, result.taps.limit, pool.source_strides[index + 2]);
  result.target_stride_bytes = stride_bytes(pool, result.targets, pool.target_strides[index + 2]);
}

std::optional<double> common_divisor(const AveragePool& pool,
                                     const std::array<WindowAxis*, 3>& axes) {
  if (pool.divisor_override) return static_cast<double>(*pool.divisor_override);
  double divisor = 1;
  for (int i = 0; i < 3; ++i) {
    const Spans& extents = axes[i]->extents;
    const int64_t last = pool.axes[i].output - 1;
    const int64_t size = extents[int64_t{0}].size();
    const bool uniform = last == 0 || (extents.divisor.value() == 1 && size == extents.longest() &&
                                       size == extents[last].size());
    if (!uniform) return std::nullopt;
    divisor *= static_cast<double>(size);
  }
  return divisor;
}

// Global pooling over a dense plane is pooling over one long row.
void merge_global(WindowAxis& outer, WindowAxis& inner) {
  if (!is_global(outer) || !is_global(inner)) return;
  if (is_trivial(inner)) inner.source_stride_bytes = outer.source_stride_bytes;
  if (!is_trivial(outer) &&
      outer.source_stride_bytes != inner.source_stride_bytes * inner.taps.limit) {
    return;
  }
  inner.taps = windows({outer.taps.limit * inner.taps.limit, 1, PoolAxis::kAdaptive});
  outer = {};
}

// Pools `dim` with a window of one, so that a thread can walk along it.
WindowAxis identity_axis(const Dim& dim) {
  const Spans each = windows({dim.size, dim.size});
  return {dim.size, each, each, dim.source_stride_bytes, dim.target_stride_bytes};
}

void merge_if_dense(Dim& inner, Dim& outer) {
  if (inner.size == 1) return std::swap(inner, outer);
  if (outer.source_stride_bytes == inner.size * inner.source_stride_bytes &&
      outer.target_stride_bytes == inner.size * inner.target_stride_bytes) {
    inner.size *= std::exchange(outer, {}).size;
  }
}

// A signal has no rows to walk down, over which a thread would spread its set-up. This takes some
// from the batch, or from the planes, as long as what is left fills the lanes.
Dim take_rows(Dim& channels, Dim& batch, bool channels_are_innermost, int lanes) {
  constexpr int64_t kMostRows = 8;
  const auto fills_lanes = [&](int64_t size) { return size % lanes == 0 || size > 4 * lanes; };
  if (batch.size > 1) return fills_lanes(channels.size) ? std::exchange(batch, {}) : Dim{};
  for (int64_t rows = kMostRows; rows > 1 && !channels_are_innermost; --rows) {
    if (channels.size % rows != 0 || !fills_lanes(channels.size / rows)) continue;
    const Dim taken{rows, channels.source_stride_bytes, channels.target_stride_bytes};
    channels = {channels.size / rows, rows * taken.source_stride_bytes,
                rows * taken.target_stride_bytes};
    return taken;
  }
  return {};
}

Repeat repeat_along(const Dim& dim) {
  return {dim.size, 1, dim.size - 1, dim.source_stride_bytes, dim.target_stride_bytes};
}

// Gives each thread neighbouring elements of `repeat`.
void take_adjacent_lanes(WindowLayout& layout, Repeat& repeat) {
  repeat.step = std::min<int64_t>(layout.lanes, repeat.groups);
  repeat.last = repeat.groups - repeat.step;
  repeat.groups = ceil_div(repeat.groups, repeat.step);
  for (int64_t lane = 0; lane < layout.lanes; ++lane) {
    const int64_t position = std::min(lane, repeat.step - 1);
    layout.source_lane_bytes[lane] = position * repeat.source_stride_bytes;
    layout.target_lane_bytes[lane] = position * repeat.target_stride_bytes;
  }
}

// Gives each lane a run of `repeat`, and neighbouring threads neighbouring elements of every run.
// A run that would stick out is pulled back.
void take_spread_lanes(WindowLayout& layout, Repeat& repeat) {
  const int64_t size = repeat.groups;
  repeat.groups = ceil_div<int64_t>(size, layout.lanes);
  repeat.last = repeat.groups - 1;
  for (int64_t lane = 0; lane < layout.lanes; ++lane) {
    const int64_t position = std::min(lane * repeat.groups, size - repeat.groups);
    layout.source_lane_bytes[lane] = position * repeat.source_stride_bytes;
    layout.target_lane_bytes[lane] = position * repeat.target_stride_bytes;
  }
}

bool are_adjacent(const WindowLayout& layout, const std::array<int64_t, kMaxLanes>& lane_bytes) {
  const int element_bytes = size_of(layout.dtype);
  return lane_bytes[1] == element_bytes &&
         lane_bytes[layout.lanes - 1] == kMaxWordBytes - element_bytes;
}

// The widest word that divides the address of every thread's first lane.
int word_bytes(const WindowLayout& layout, const void* base, int64_t WindowAxis::* axis_stride,
               int64_t Repeat::* repeat_stride) {
  Alignment alignment;
  alignment.add(base);
  for (const WindowAxis* axis : {&layout.depth, &layout.rows, &layout.columns}) {
    alignment.add(axis->*axis_stride);
  }
  for (const Repeat* repeat : {&layout.minor, &layout.major}) {
    alignment.add(repeat->step * repeat->*repeat_stride).add(repeat->last * repeat->*repeat_stride);
  }
  return alignment.word_bytes();
}

int store_bytes(const WindowLayout& layout) {
  if (!are_adjacent(layout, layout.target_lane_bytes)) return size_of(layout.dtype);
  return word_bytes(layout, layout.target, &WindowAxis::target_stride_bytes,
                    &Repeat::target_stride_bytes);
}

Access access_of(const WindowLayout& layout) {
  const int element_bytes = size_of(layout.dtype);
  if (are_adjacent(layout, layout.source_lane_bytes)) {
    const int word = word_bytes(layout, layout.source, &WindowAxis::source_stride_bytes,
                                &Repeat::source_stride_bytes);
    if (word == kMaxWordBytes) return Access::kVector;
    if (element_bytes <= kMaxShiftedElementBytes) return Access::kShiftedVector;
  }
  return layout.columns.source_stride_bytes == element_bytes ? Access::kPlanes : Access::kStrided;
}

// Whether positions, strides and thread numbers all fit 32 bits, with room for a loop's last step.
// Addresses are always 64 bits wide, so the tensors themselves may be larger.
bool is_narrow(const WindowLayout& layout) {
  int64_t largest = 0;
  int64_t threads = 1;
  for (const WindowAxis* axis : {&layout.depth, &layout.rows, &layout.columns}) {
    const int64_t outputs =
        layout.direction == Direction::kForward ? axis->targets : axis->taps.limit;
    largest = std::max({largest, axis->source_stride_bytes, axis->target_stride_bytes,
                        axis->targets * axis->taps.step + axis->taps.last, axis->taps.limit,
                        outputs * axis->extents.step + axis->extents.last, axis->extents.limit});
    threads *= axis->targets;
  }
  for (const Repeat* repeat : {&layout.minor, &layout.major}) {
    largest = std::max({largest, repeat->source_stride_bytes, repeat->target_stride_bytes,
                        repeat->last + kMaxWordBytes});
    threads *= repeat->groups;
  }
  return std::max(largest, threads) <= kMaxNarrowOffset / 2;
}

// Channel counts that break the alignment of vector stores make every store a partial sector.
bool has_narrow_stores(const WindowLayout& layout) {
  return layout.minor_is_innermost &&
         word_bytes_of(layout.minor.groups * size_of(layout.dtype)) < kMaxWordBytes / 2;
}

// Where stores are narrow, neighbouring threads should store neighbouring channels. They do if the
// batch supplies the lanes. Failing that, a gradient, which is mostly stores, spreads its lanes.
void take_lanes(WindowLayout& layout) {
  const int64_t channels = layout.minor.groups;
  const int64_t batch = layout.major.groups;
  if (channels < layout.lanes) {
    return take_adjacent_lanes(layout, batch > channels ? layout.major : layout.minor);
  }
  if (has_narrow_stores(layout)) {
    if (batch >= layout.lanes) return take_adjacent_lanes(layout, layout.major);
    if (layout.direction == Direction::kBackward) return take_spread_lanes(layout, layout.minor);
  }
  take_adjacent_lanes(layout, layout.minor);
}

void take_one_lane(WindowLayout& layout, const Dim& channels, const Dim& batch) {
  layout.minor = repeat_along(channels);
  layout.major = repeat_along(batch);
  layout.lanes = 1;
  layout.access = Access::kScalar;
  layout.store_bytes = size_of(layout.dtype);
}

void widen(WindowLayout& layout) {
  layout.lanes = kMaxWordBytes / size_of(layout.dtype);
  take_lanes(layout);
  layout.access = access_of(layout);
  layout.store_bytes = store_bytes(layout);
}

}  // namespace

WindowLayout lay_out(const AveragePool& pool) {
  const bool forward = pool.direction == Direction::kForward;
  const int element_bytes = size_of(pool.dtype);
  const int lanes = kMaxWordBytes / element_bytes;

  WindowLayout layout;
  layout.source = pool.source;
  layout.source_storage = pool.source_storage;
  layout.target = pool.target;
  layout.dtype = pool.dtype;
  layout.direction = pool.direction;

  const std::array axes{&layout.depth, &layout.rows, &layout.columns};
  for (int i = 0; i < 3; ++i) set_axis(*axes[i], pool, i);
  const std::optional<double> divisor = common_divisor(pool, axes);
  layout.divisors_differ = !divisor.has_value();
  layout.divisor = Real(divisor.value_or(1));
  if (forward && !layout.divisors_differ) {
    merge_global(layout.rows, layout.columns);
    if (is_trivial(layout.rows)) merge_global(layout.depth, layout.columns);
    // A team shares out rows but not slices, and one thread's long sum would be slow and inexact.
    if (is_global(layout.depth) && is_global(layout.rows) &&
        layout.depth.taps.limit > layout.rows.taps.limit) {
      std::swap(layout.depth, layout.rows);
    }
  }

  Dim batch = plain_dim(pool, 0, pool.batch);
  Dim channels = plain_dim(pool, 1, pool.channels);
  // The input, or its gradient, is the larger side, so its layout decides.
  layout.minor_is_innermost =
      (forward ? channels.source_stride_bytes : channels.target_stride_bytes) == element_bytes;
  const bool is_signal = is_trivial(layout.depth) && is_trivial(layout.rows) &&
                         layout.rows.extents[int64_t{0}].size() == 1 && layout.columns.targets > 1;
  if (!layout.minor_is_innermost) merge_if_dense(channels, batch);
  if (is_signal)
    layout.rows = identity_axis(take_rows(channels, batch, layout.minor_is_innermost, lanes));

  take_one_lane(layout, channels, batch);
  // Past four copies of each plane, one lane does less work, even in 64 bits.
  if (4 * std::max(channels.size, batch.size) < lanes) return layout;
  widen(layout);
  if (!is_narrow(layout)) take_one_lane(layout, channels, batch);
  return layout;
}

}  // namespace surefoot::kernels::inline pooling
