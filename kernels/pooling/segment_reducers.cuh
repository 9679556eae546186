// What each Reduction does with the rows of one segment, for one group of channels.
//
// A reducer has a State that is empty when zeroed and can `add` another. `add_rows` takes the first
// `count` of a batch of rows, whose others are valid rows too, and `finish` stores the result.
#pragma once

#include "kernels/pooling/segment_access.cuh"

namespace surefoot::kernels::inline pooling {

// Reduction::kMean and kSum.
template <class Group>
struct SumReducer {
  using Sum = typename Group::Sum;
  using State = Sum;
  using Value = typename Group::Value;

  const SegmentReducePlan& plan;
  Group group;
  int segment;

  __device__ __forceinline__ void add_rows(State& sum, const int (&rows)[kRowBatch],
                                           int count) const {
    typename Group::Row x[kRowBatch];
    group.load(plan.operands.x, rows, x);
    Value weights[kRowBatch];
#pragma unroll
    for (Value& weight : weights) weight = 1;
    if (const int32_t* starts = plan.operands.forward_starts) {
#pragma unroll
      for (int i = 0; i < kRowBatch; ++i) weights[i] /= segment_size(starts, rows[i]);
    }
#pragma unroll
    for (int i = 0; i < kRowBatch; ++i) {
      if (i < count) sum.add(x[i], weights[i]);
    }
  }

  __device__ __forceinline__ void finish(State sum, int size) const {
    if (plan.reduction == Reduction::kMean) sum.divide(max(size, 1));
    group.store(plan.operands.result, segment, sum);
  }
};

// Welford's update for a row and Chan's for a merge. Neither subtracts one large sum from another,
// so a mean far above the spread costs no accuracy.
template <class Group>
struct MomentsReducer {
  using Sum = typename Group::Sum;
  using Value = typename Group::Value;

  struct State {
    Sum mean;
    Sum squares;  // of the distances from the mean
    Value count;

    __device__ __forceinline__ void add(const State& other) {
      const Value share = other.count == 0 ? 0 : other.count / (count + other.count);
#pragma unroll
      for (int i = 0; i < Group::kLanes; ++i) {
        const Value step = other.mean.lane[i] - mean.lane[i];
        mean.lane[i] += step * share;
        squares.lane[i] += other.squares.lane[i] + step * (step * (count * share));
      }
      count += other.count;
    }
  };

  const SegmentReducePlan& plan;
  Group group;
  int segment;

  __device__ __forceinline__ void add_rows(State& state, const int (&rows)[kRowBatch],
                                           int count) const {
    typename Group::Row x[kRowBatch];
    group.load(plan.operands.x, rows, x);
#pragma unroll
    for (int row = 0; row < kRowBatch; ++row) {
      if (row >= count) break;
      const Value share = 1 / ++state.count;
#pragma unroll
      for (int i = 0; i < Group::kLanes; ++i) {
        const Value value = static_cast<Value>(x[row][i]);
        const Value step = value - state.mean.lane[i];
        state.mean.lane[i] += step * share;
        state.squares.lane[i] += step * (value - state.mean.lane[i]);
      }
    }
  }

  __device__ __forceinline__ void finish(State state, int size) const {
    const Value eps = static_cast<Value>(plan.operands.eps);
    const Value share = Value{1} / size;
#pragma unroll
    for (Value& value : state.squares.lane) value = size == 0 ? 0 : rsqrt(value * share + eps);
    group.store_statistic(plan.operands.mean, segment, state.mean);
    group.store_statistic(plan.operands.rstd, segment, state.squares);
  }
};

template <class Group>
struct GradSumsReducer {
  using Sum = typename Group::Sum;
  using Value = typename Group::Value;

  struct State {
    Sum times_centred;
    Sum plain;

    __device__ __forceinline__ void add(const State& other) {
      times_centred.add(other.times_centred);
      plain.add(other.plain);
    }
  };

  const SegmentReducePlan& plan;
  Group group;
  int segment;

  __device__ __forceinline__ void add_rows(State& state, const int (&rows)[kRowBatch],
                                           int count) const {
    typename Group::Row x[kRowBatch];
    typename Group::Row grad[kRowBatch];
    group.load(plan.operands.x, rows, x);
    group.load(plan.operands.grad, rows, grad);
    const Sum mean = group.load_statistic(plan.operands.mean, segment);
#pragma unroll
    for (int row = 0; row < kRowBatch; ++row) {
      if (row >= count) break;
#pragma unroll
      for (int i = 0; i < Group::kLanes; ++i) {
        const Value upstream = static_cast<Value>(grad[row][i]);
        state.plain.lane[i] += upstream;
        state.times_centred.lane[i] += upstream * (static_cast<Value>(x[row][i]) - mean.lane[i]);
      }
    }
  }

  __device__ __forceinline__ void finish(State state, int /*size*/) const {
    const Sum rstd = group.load_statistic(plan.operands.rstd, segment);
#pragma unroll
    for (int i = 0; i < Group::kLanes; ++i) state.times_centred.lane[i] *= rstd.lane[i];
    group.store_statistic(plan.operands.grad_sums, 2 * int64_t{segment}, state.times_centred);
    group.store_statistic(plan.operands.grad_sums, 2 * int64_t{segment} + 1, state.plain);
  }
};

}  // namespace surefoot::kernels::inline pooling
