// What each SegmentReduction does with the rows of one segment, for one group of channels.
//
// A reducer has a State that is empty when zeroed and can `add` another. `add_rows` takes a batch
// of rows, and `finish` stores the result.
#pragma once

#include "kernels/segments/access.cuh"

namespace surefoot::kernels::segments {

// What one thread reduces.
template <class Group>
struct SegmentTask {
  const SegmentReducePlan& plan;
  Group group;
  int segment;
};

// Only the first `count` rows take part, but the others are valid rows too.
template <class Group, int kSize>
struct Batch {
  const int (&rows)[kSize];
  int count;
  typename Group::template Rows<kSize> x;
};

// SegmentReduction::kMean and kSum.
template <class Group>
struct SumReducer {
  using Sum = typename Group::Sum;
  using State = Sum;
  using Value = typename Group::Value;
  static constexpr int kBatch = kRowBatch;

  __device__ __forceinline__ static void add_rows(const SegmentTask<Group>& task,
                                                  const Batch<Group, kBatch>& batch, State& sum) {
    Value weights[kBatch];
#pragma unroll
    for (Value& weight : weights) weight = 1;
    if (const int32_t* starts = task.plan.operands.forward_starts) {
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        weights[i] = Sum::reciprocal(segment_size(starts, batch.rows[i]));
      }
    }
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (i < batch.count) sum.add(batch.x[i], weights[i]);
    }
  }

  __device__ __forceinline__ static void finish(const SegmentTask<Group>& task, State sum,
                                                int size) {
    if (task.plan.reduction == SegmentReduction::kMean) sum.divide(max(size, 1));
    task.group.store(task.plan.operands.result, task.segment, sum);
  }
};

// A NaN beats every number, and of equals the lower row wins, so the order of the work is free.
template <class Group>
struct MaxReducer {
  using Sum = typename Group::Sum;
  using Value = typename Group::Value;
  static constexpr int kBatch = kRowBatch;

  struct State {
    Sum values;
    typename Group::Winners rows;  // each plus 1

    __device__ __forceinline__ void add(int i, Value value, int row) {
      const Value best = values.elements[i];
      const bool is_tie = value == best || (isnan(value) && isnan(best));
      const bool wins = is_tie ? row < rows.elements[i] : value > best || isnan(value);
      if (row != 0 && (wins || rows.elements[i] == 0)) {
        values.elements[i] = value;
        rows.elements[i] = row;
      }
    }

    __device__ __forceinline__ void add(const State& other) {
#pragma unroll
      for (int i = 0; i < Group::kVectorSize; ++i) {
        add(i, other.values.elements[i], static_cast<int>(other.rows.elements[i]));
      }
    }
  };

  // The rows past the batch's count repeat its last, which changes no maximum.
  __device__ __forceinline__ static void add_rows(const SegmentTask<Group>& /*task*/,
                                                  const Batch<Group, kBatch>& batch, State& state) {
#pragma unroll
    for (int row = 0; row < kBatch; ++row) {
#pragma unroll
      for (int i = 0; i < Group::kVectorSize; ++i) {
        state.add(i, static_cast<Value>(batch.x[row][i]), batch.rows[row] + 1);
      }
    }
  }

  __device__ __forceinline__ static void finish(const SegmentTask<Group>& task, State state,
                                                int /*size*/) {
#pragma unroll
    for (auto& row : state.rows.elements) --row;
    task.group.store(task.plan.operands.result, task.segment, state.values);
    task.group.store_statistic(task.plan.operands.winners, task.segment, state.rows);
  }
};

// Welford's update for a row and Chan's for a merge. Neither subtracts one large sum from another,
// so a mean far above the spread costs no accuracy.
template <class Group>
struct MomentsReducer {
  using Sum = typename Group::Sum;
  using Value = typename Group::Value;
  static constexpr int kBatch = kRowBatch;

  struct State {
    Sum mean;
    Sum squares;  // of the distances from the mean
    Value count;

    __device__ __forceinline__ void add(const State& other) {
      const Value share = other.count == 0 ? 0 : other.count / (count + other.count);
#pragma unroll
      for (int i = 0; i < Group::kVectorSize; ++i) {
        const Value step = other.mean.elements[i] - mean.elements[i];
        mean.elements[i] += step * share;
        squares.elements[i] += other.squares.elements[i] + step * (step * (count * share));
      }
      count += other.count;
    }
  };

  __device__ __forceinline__ static void add_rows(const SegmentTask<Group>& /*task*/,
                                                  const Batch<Group, kBatch>& batch, State& state) {
#pragma unroll
    for (int row = 0; row < kBatch; ++row) {
      if (row >= batch.count) break;
      const Value share = 1 / ++state.count;
#pragma unroll
      for (int i = 0; i < Group::kVectorSize; ++i) {
        const Value value = static_cast<Value>(batch.x[row][i]);
        const Value step = value - state.mean.elements[i];
        state.mean.elements[i] += step * share;
        state.squares.elements[i] += step * (value - state.mean.elements[i]);
      }
    }
  }

  __device__ __forceinline__ static void finish(const SegmentTask<Group>& task, State state,
                                                int size) {
    const Value eps = static_cast<Value>(task.plan.operands.eps);
    const Value share = Value{1} / size;
#pragma unroll
    for (Value& value : state.squares.elements) value = size == 0 ? 0 : rsqrt(value * share + eps);
    task.group.store_statistic(task.plan.operands.mean, task.segment, state.mean);
    task.group.store_statistic(task.plan.operands.rstd, task.segment, state.squares);
  }
};

template <class Group>
struct GradSumsReducer {
  using Sum = typename Group::Sum;
  using Value = typename Group::Value;
  static constexpr int kBatch = kRowBatch / 2;  // of each of two inputs

  struct State {
    Sum times_centred;
    Sum plain;

    __device__ __forceinline__ void add(const State& other) {
      times_centred.add(other.times_centred);
      plain.add(other.plain);
    }
  };

  __device__ __forceinline__ static void add_rows(const SegmentTask<Group>& task,
                                                  const Batch<Group, kBatch>& batch, State& state) {
    const auto grad = task.group.load(task.plan.operands.grad, batch.rows);
    const Sum mean = task.group.load_statistic(task.plan.operands.mean, task.segment);
#pragma unroll
    for (int row = 0; row < kBatch; ++row) {
      if (row >= batch.count) break;
#pragma unroll
      for (int i = 0; i < Group::kVectorSize; ++i) {
        const Value upstream = static_cast<Value>(grad[row][i]);
        state.plain.elements[i] += upstream;
        state.times_centred.elements[i] +=
            upstream * (static_cast<Value>(batch.x[row][i]) - mean.elements[i]);
      }
    }
  }

  __device__ __forceinline__ static void finish(const SegmentTask<Group>& task, State state,
                                                int /*size*/) {
    const Sum rstd = task.group.load_statistic(task.plan.operands.rstd, task.segment);
#pragma unroll
    for (int i = 0; i < Group::kVectorSize; ++i)
      state.times_centred.elements[i] *= rstd.elements[i];
    task.group.store_statistic(task.plan.operands.grad_sums, 2 * int64_t{task.segment},
                               state.times_centred);
    task.group.store_statistic(task.plan.operands.grad_sums, 2 * int64_t{task.segment} + 1,
                               state.plain);
  }
};

}  // namespace surefoot::kernels::segments
