// The checked copy: what its kernels are told.
//
// A kernel tests an argument against a rule, and reports what breaks it. If it is given room for a
// copy, it also writes one that keeps the rule, for a kernel that cannot be gated.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>

#include "kernels/common/dtype.h"
#include "kernels/common/grid.h"
#include "kernels/faults/index_list.h"

namespace surefoot::kernels::preconditions {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Both ends belong to it, and a NaN does not.
template <class T>
struct Interval {
  T lowest{};
  T highest{};
  T stand_in{};  // what a copy has in place of an element that is outside

  SUREFOOT_HOST_DEVICE bool holds(T value) const { return value >= lowest && value <= highest; }
};

// A slot whose launcher adds the report pass itself, if there is scratch for one.
struct ValueSlot : FaultSlot {
  FaultReport* tallies = nullptr;  // for each block of that pass
};

// What each element must be. Its type decides which of the intervals applies.
struct ElementRule {
  Interval<double> reals;
  Interval<int64_t> integers;
  bool ignores = false;
  int64_t ignored = 0;  // if `ignores`, an integer that is good wherever it lies

  SUREFOOT_HOST_DEVICE bool holds(double value) const { return reals.holds(value); }
  SUREFOOT_HOST_DEVICE bool holds(int64_t value) const {
    return integers.holds(value) || (ignores && value == ignored);
  }
};

// A tensor whose elements are good or bad each by itself.
struct Elements {
  const std::byte* data = nullptr;
  std::byte* copy = nullptr;  // dense, in the order of `walk`
  EntryLayout walk;
  EntryLayout row_major;  // the distinct entries, which a report counts
  ElementRule rule;
};

// For one contiguous matrix: the rule holds only for the first columns of each row.
struct RuledColumns {
  FastDivisor row_length;
  int64_t count = INT64_MAX;
  const int64_t* count_by_row = nullptr;  // in place of `count`

  SUREFOOT_HOST_DEVICE bool includes(int64_t position) const {
    if (count == INT64_MAX && count_by_row == nullptr) return true;
    const auto [row, column] = row_length.divmod(static_cast<uint64_t>(position));
    return static_cast<int64_t>(column) < (count_by_row != nullptr ? count_by_row[row] : count);
  }
};

inline constexpr int kMaxOperands = 6;

// Its lists in a report are the operands. The types are the floating ones, kInt32 and kInt64.
struct CheckElements {
  Dtype dtype = Dtype::kFloat;
  int count = 0;
  Elements operands[kMaxOperands];
  RuledColumns columns;
};

// What each row must be.
struct RowRule {
  ElementRule elements;
  bool ascends = false;
  bool starts_at_lowest = false;  // of the integers of `elements`
  bool ends_at_highest = false;
  Interval<double> sum{-kInfinity, kInfinity};
  // The row that stands in for a bad one.
  int64_t first_stand_in = 0;
  int64_t other_stand_in = 0;
  bool counts_up = false;  // in place of those, each is its column, as far as `elements` allows

  SUREFOOT_HOST_DEVICE int64_t stand_in(int64_t column) const {
    if (counts_up) return column < elements.integers.highest ? column : elements.integers.highest;
    return column == 0 ? first_stand_in : other_stand_in;
  }

  // `previous` is the element before, or the first itself.
  SUREFOOT_HOST_DEVICE bool admits(int64_t value, int64_t previous, int64_t column,
                                   int64_t length) const {
    if (ascends && value < previous) return false;
    if (starts_at_lowest && column == 0 && value != elements.integers.lowest) return false;
    if (ends_at_highest && column == length - 1 && value != elements.integers.highest) return false;
    return elements.holds(value);
  }
};

// In elements.
struct MatrixStrides {
  int64_t row = 0;
  int64_t column = 0;
};

// How a matrix is shared out. A team of a warp's lanes takes a part of a row.
struct RowSplit {
  int team_lanes = 1;  // a power of 2
  FastDivisor parts;   // in each row. With more than one, the last block to end judges the rows.
  int64_t part_length = 0;
  int joining_lanes = 1;  // in a team of that block, which adds up a row's parts
  Grid grid;
};

// The entries that take one warp as long to read as these rows do.
int64_t entries_to_report_on(int64_t rows, int64_t length);

RowSplit split_rows(int64_t rows, int64_t length, const DeviceLimits& limits);

// A report's list 0 is the elements, and its list 1 the sums.
struct CheckRows {
  Dtype dtype = Dtype::kFloat;
  const std::byte* data = nullptr;
  std::byte* copy = nullptr;
  MatrixStrides strides;
  MatrixStrides copy_strides;
  int64_t rows = 0;
  int64_t length = 0;
  RowRule rule;
  RowSplit split;
  double* part_sums = nullptr;  // scratch for rows × parts, if there is more than one part
};

// Binary cross entropy, element by element. It is as cheap as a copy of its arguments would be.
// `losses` is dense in the order of both walks.
struct BinaryLosses {
  Dtype dtype = Dtype::kFloat;
  Elements operands[2];  // the input and the target
  std::byte* losses = nullptr;
};

// One element of any type must not be 0.
struct AssertNonzero {
  const uint8_t* data = nullptr;
  int bytes = 0;
  int float_bytes = 0;  // of each floating-point part, whose sign does not count, or 0
};

inline constexpr int kThreads = 256;
inline constexpr int kLoadsInFlight = 4;

}  // namespace surefoot::kernels::preconditions
