// Reads each labelled row once, for its running maximum and sum, and copies it on the way. The last
// block to end joins the parts of rows and takes the total, all in a fixed order.

#include <cub/block/block_reduce.cuh>
#include <cuda/std/limits>

#include "kernels/common/last_block.cuh"
#include "kernels/faults/report.cuh"
#include "kernels/losses/launch.h"
#include "kernels/losses/row.cuh"

namespace surefoot::kernels::losses {
namespace {

// Sums over some of a row's logits x, whose classes have the weights w.
template <class Acc>
struct alignas(kMaxWordBytes) Softmax {
  Acc max = cuda::std::numeric_limits<Acc>::lowest();  // finite, so that -inf - max is no NaN
  Acc sum = 0;                                         // of exp(x - max)
  Acc gaps = 0;                                        // of w * (max - x), only for smoothing
  Acc weight = 0;                                      // of w, likewise

  __device__ __forceinline__ void raise_to(Acc higher, bool smooths) {
    sum *= exponential(max - higher);
    if (smooths && weight != 0) gaps += weight * (higher - max);
    max = higher;
  }

  __device__ __forceinline__ void add(Softmax other) {
    const Acc higher = fmax(max, other.max);
    raise_to(higher, true);
    other.raise_to(higher, true);
    sum += other.sum;
    gaps += other.gaps;
    weight += other.weight;
  }

  template <class T, int kSize>
  __device__ __forceinline__ void add(const CrossEntropy& loss, const Logits<T, kSize>& logits) {
    Acc x[kSize];
    Acc higher = max;
#pragma unroll
    for (int i = 0; i < kSize; ++i) {
      x[i] = i < logits.count ? Acc(logits.values[i]) : -cuda::std::numeric_limits<Acc>::infinity();
      higher = fmax(higher, x[i]);
    }
    raise_to(higher, loss.smooths);
#pragma unroll
    for (const Acc value : x) sum += exponential(value - max);
    if (!loss.smooths) return;
    if (loss.class_weights.data == nullptr) {
#pragma unroll
      for (int i = 0; i < kSize && i < logits.count; ++i) gaps += max - x[i];
      weight += static_cast<Acc>(logits.count);
      return;
    }
#pragma unroll
    for (int i = 0; i < kSize && i < logits.count; ++i) {
      const Acc own = weight_of<T>(loss, logits.first + i * logits.step);
      gaps += own * (max - x[i]);
      weight += own;
    }
  }
};

template <class Acc>
struct alignas(kMaxWordBytes) Total {
  Acc loss = 0;
  Acc weight = 0;
  Acc bad_labels = 0;

  __device__ Total operator+(const Total& other) const {
    return {loss + other.loss, weight + other.weight, bad_labels + other.bad_labels};
  }
};

template <class T>
__device__ __forceinline__ void store_loss(const CrossEntropy& plan, std::byte* address,
                                           Accumulator<T> value) {
  if (plan.is_loss_wide) {
    *reinterpret_cast<Accumulator<T>*>(address) = value;
  } else {
    *reinterpret_cast<T*>(address) = static_cast<T>(value);
  }
}

// For the one thread that has a whole row's sums.
template <class T, class Acc>
__device__ __forceinline__ Total<Acc> finish_row(const CrossEntropy& plan, const Row& row,
                                                 bool is_bad, const Softmax<Acc>& sums) {
  Total<Acc> own{0, 0, static_cast<Acc>(is_bad)};
  if (row.has_label()) {
    const Acc logit = load_number<T>(row.source + row.label * plan.source_step_bytes, false);
    const Acc log_sum = log(sums.sum);
    own.weight = weight_of<T>(plan, row.label);
    Acc mass = plan.label_share.as<Acc>() * own.weight;
    own.loss = mass * (sums.max - logit + log_sum);
    if (plan.smooths) {
      own.loss += plan.uniform_share.as<Acc>() * (sums.gaps + sums.weight * log_sum);
      mass += plan.uniform_share.as<Acc>() * sums.weight;
    }
    if (auto* statistics = reinterpret_cast<RowStatistics<Acc>*>(plan.statistics)) {
      statistics[row.number] = {sums.max, mass / sums.sum};
    }
  }
  if (plan.reduction == Reduction::kNone) store_loss<T>(plan, row.loss, own.loss);
  return own;
}

// For one block. Up to a warp joins the parts of a row.
template <class T, class Acc = Accumulator<T>>
__device__ __forceinline__ Total<Acc> join_parts(const ForwardPlan& plan) {
  const auto rows = static_cast<unsigned>(plan.rows.count);
  const auto parts = static_cast<unsigned>(plan.parts.value());
  TeamShape team;
  while (team.members() < min(parts, kWarpSize) && 2 * rows <= team.items_per_block()) {
    ++team.member_bits;
  }
  const TeamSeat seat(team);
  Total<Acc> total;
#pragma unroll 1
  for (unsigned first = 0; first < rows; first += team.items_per_block()) {
    const unsigned number = min(first + seat.item, rows - 1);
    bool is_bad = false;
    const Row row(plan, number, is_bad);
    const auto* partials = reinterpret_cast<const Softmax<Acc>*>(plan.partials) + number * parts;
    Softmax<Acc> sums;
#pragma unroll 1
    for (unsigned part = seat.member; part < parts; part += team.members()) {
      sums.add(partials[part]);
    }
    sum_over_team<kMaxRowGroupBits>(sums, team);
    if (seat.member == 0 && first + seat.item < rows) {
      total = total + finish_row<T>(plan, row, is_bad, sums);
    }
  }
  return total;
}

// The result is in thread 0.
template <class Acc>
__device__ __forceinline__ Total<Acc> block_total(Total<Acc> own) {
  using Reduce = cub::BlockReduce<Total<Acc>, kTeamThreads>;
  __shared__ typename Reduce::TempStorage storage;
  return Reduce(storage).Sum(own);
}

template <class T, class Acc>
__device__ __forceinline__ void store_total(const CrossEntropy& plan, Total<Acc> total) {
  // A mean of nothing is NaN, as in stock, unless bad labels are among those that were left out.
  const bool divides =
      plan.reduction == Reduction::kMean && (total.weight != 0 || total.bad_labels == 0);
  const Acc divisor = divides ? total.weight : 1;
  store_loss<T>(plan, plan.loss, total.loss / divisor);
  if (auto* statistics = reinterpret_cast<RowStatistics<Acc>*>(plan.statistics)) {
    statistics[plan.rows.count] = {0, divisor};
  }
}

template <class T, bool kTakesWords>
__global__ void __launch_bounds__(kTeamThreads, kMinRowBlocks<T>)
    cross_entropy(const __grid_constant__ ForwardPlan plan, FaultSlot slot) {
  using Acc = Accumulator<T>;
  const auto rows = static_cast<unsigned>(plan.rows.count);
  const auto parts = static_cast<unsigned>(plan.parts.value());
  Total<Acc> total;
  bool met_bad = false;
#pragma unroll 1
  for (unsigned item = blockIdx.x; item < plan.items; item += gridDim.x) {
    const RowShare share(plan, item);
    bool is_bad = false;
    const Row row(plan, min(share.row, rows - 1), is_bad);
    met_bad |= is_bad;
    Softmax<Acc> sums;
    if (share.row < rows && row.has_label()) {
      RowWalk<T, kTakesWords>(plan, row, share)([&](const auto& each) { sums.add(plan, each); });
    }
    if (plan.team.bits() > kMaxRowGroupBits) __syncthreads();  // the last sum has been read
    sum_over_team<kMaxRowGroupBits>(sums, plan.team);
    if (!share.is_leader || share.row >= rows) continue;
    if (parts > 1) {
      reinterpret_cast<Softmax<Acc>*>(plan.partials)[row.number * parts + share.part] = sums;
    } else {
      total = total + finish_row<T>(plan, row, is_bad, sums);
    }
  }
  report_if(met_bad, &plan.labels, 1, slot);

  const bool reduces = plan.reduction != Reduction::kNone;
  if (parts > 1) {
    if (!is_last_block(&slot.flags->ballot)) return;
    total = join_parts<T>(plan);
  } else if (reduces && gridDim.x > 1) {
    auto* totals = reinterpret_cast<Total<Acc>*>(plan.partials);
    total = block_total(total);
    if (threadIdx.x == 0) totals[blockIdx.x] = total;
    if (!is_last_block(&slot.flags->ballot)) return;
    total = {};
    for (unsigned i = threadIdx.x; i < gridDim.x; i += kTeamThreads) total = total + totals[i];
  }
  if (!reduces) return;
  total = block_total(total);
  if (threadIdx.x == 0) store_total<T>(plan, total);
}

}  // namespace

cudaError_t launch(const ForwardPlan& plan, FaultSlot slot, cudaStream_t stream) {
  with_floating(plan.dtype, [&]<class T>(T) {
    const auto kernel = plan.takes_words ? cross_entropy<T, true> : cross_entropy<T, false>;
    kernel<<<plan.blocks, kTeamThreads, 0, stream>>>(plan, slot);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels::losses
