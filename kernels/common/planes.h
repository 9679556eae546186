// A walk over the planes of a [batch, planes, depth, height, width] target, for ops that treat
// every plane alike. A thread takes a strip of one column in a vector of planes, so that they share
// the arithmetic on positions. Each target element is computed from a box of source elements.
#pragma once

#include <array>
#include <cstddef>

#include "kernels/common/dtype.h"
#include "kernels/common/fast_divisor.h"
#include "kernels/common/grid.h"
#include "kernels/common/team.h"
#include "kernels/common/tuning.h"

namespace surefoot::kernels {

enum PlaneDim : uint8_t { kDepth, kHeight, kWidth };

using Extents = std::array<int64_t, 3>;  // for each PlaneDim

struct Planes {
  std::byte* data = nullptr;
  int64_t batch_bytes = 0;
  int64_t plane_bytes = 0;
  Extents step_bytes{};
};

struct PlaneOperands {
  Dtype dtype{};  // a floating type
  int64_t batch = 1;
  int64_t planes = 1;
  Extents source_sizes{1, 1, 1};
  Extents target_sizes{1, 1, 1};
  Planes source;
  Planes target;
  Planes indices;  // of int64, if there are any
};

enum class PlaneVector : uint8_t {
  kAdjacent,  // 16 bytes of channels, as one word
  kSpread,    // kSpreadPlanes planes at any distance
  kSingle,    // one plane. Only this one has 64-bit positions.
};

inline constexpr int kSpreadPlanes = 4;
// The pixels of a row that a thread loads at once. It covers the usual windows.
inline constexpr int kColumnBatch = 5;
// No position in a 32-bit walk passes this, so a loop may step beyond it.
inline constexpr int64_t kMaxNarrowPosition = int64_t{1} << 30;

// What a kernel asks of its walk.
struct PlaneDemands {
  Extents box{1, 1, 1};     // the most source elements for one target
  bool is_wide = false;     // its arithmetic needs 64 bits
  bool shares_rows = true;  // it gains by computing neighbouring rows together
};

struct PlaneWalk : PlaneOperands {
  PlaneVector vector = PlaneVector::kSingle;
  // Vector v holds the planes min(v * vector_step, last_vector) + i * element_step. Where two
  // vectors overlap, they write the same values.
  int64_t vector_step = 1;
  int64_t last_vector = 0;
  int64_t element_step = 1;

  // The digits of an item's number, lowest first. The batch is the last. So that neighbouring lanes
  // are neighbours in memory, the vectors are either the inner or the outer ones.
  FastDivisor inner_vectors, columns, strips, depths, outer_vectors;
  int64_t items = 0;
  int strip_rows = 1;
  bool shares_rows = false;

  // A team shares the box of an item, whose strip is then one row. The lowest bits of a member's
  // number choose its columns, and the others its rows.
  TeamShape team;
  int column_member_bits = 0;
  unsigned blocks = 0;
};

PlaneWalk plan_walk(const PlaneOperands& operands, const PlaneDemands& demands,
                    const DeviceLimits& limits, const Tuning& tuning);

}  // namespace surefoot::kernels
