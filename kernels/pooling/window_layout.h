// Lays an average pool out for the kernels: which tensor dimension a thread's vector runs along,
// which one neighbouring threads run along, and how wide the loads are.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "kernels/common/alignment.h"
#include "kernels/common/dtype.h"
#include "kernels/common/real.h"
#include "kernels/common/tuning.h"
#include "kernels/pooling/window_axis.h"

namespace surefoot::kernels::pooling {

// An average pool or its gradient over [batch, channels, depth, height, width], with no empty
// dimension. A pool of lower rank leaves its leading axes at their defaults.
struct AveragePool {
  PoolDirection direction = PoolDirection::kForward;
  Dtype dtype{};
  int64_t batch = 1;
  int64_t channels = 1;
  std::array<PoolAxis, 3> axes;
  bool count_include_pad = true;
  std::optional<int64_t> divisor_override;
  const std::byte* source = nullptr;  // the input, or the gradient of the output
  Readable source_storage;
  std::byte* target = nullptr;
  std::array<int64_t, 5> source_strides{};  // in elements
  std::array<int64_t, 5> target_strides{};
};

// A thread works on a vector: 16 bytes' worth of channels or planes. Its elements share all the
// window arithmetic, and their loads are independent of each other.
enum class LoadKind {
  kVector,         // elements are adjacent and aligned: one load
  kShiftedVector,  // elements of a half type are adjacent, at any alignment
  kPlanes,         // elements are strided, and the taps of a row are adjacent
  kStrided,        // a load for each element of each tap
  kScalar,         // one element and 64-bit arithmetic: any pool at all
};

inline constexpr int kMaxVectorSize = kMaxWordBytes / 2;

// The batch or the channels: a dimension along which the pool is repeated. Vector g
// starts at min(g * step, last), so a last one that would stick out is pulled back and overlaps
// the one before it. Threads that overlap store the same bits.
struct PlaneAxis {
  int64_t groups = 1;
  int64_t step = 1;
  int64_t last = 0;
  int64_t source_stride_bytes = 0;
  int64_t target_stride_bytes = 0;
};

struct WindowLayout {
  const std::byte* source = nullptr;
  Readable source_storage;
  std::byte* target = nullptr;
  WindowAxis depth, rows, columns;
  PlaneAxis minor, major;
  bool minor_is_innermost = false;  // neighbouring threads take it, and not neighbouring columns
  int vector_size = 1;
  // Each element's offset from the first. If there are fewer planes than that, the last repeats.
  std::array<int64_t, kMaxVectorSize> source_offsets_bytes{};
  std::array<int64_t, kMaxVectorSize> target_offsets_bytes{};
  int store_bytes = 0;  // the widest word in which a thread may store its elements
  Dtype dtype{};
  LoadKind load = LoadKind::kScalar;
  PoolDirection direction = PoolDirection::kForward;
  bool divisors_differ = false;  // each window's is then the product of its extents
  Real divisor;                  // of every window, otherwise
};

WindowLayout lay_out(const AveragePool& pool, const Tuning& tuning);

}  // namespace surefoot::kernels::pooling
