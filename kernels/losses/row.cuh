// The device half of a RowPlan: a row's operands, and one thread's walk over its share of them.
#pragma once

#include "kernels/common/team.cuh"
#include "kernels/common/vector.cuh"
#include "kernels/losses/cross_entropy_plan.h"

namespace surefoot::kernels::losses {

// What the forward pass leaves for a row. Its gradient is `scale * exp(x - max)`, less the target
// distribution. Folded into one number, they would lose digits under a large common offset.
template <class Acc>
struct alignas(2 * sizeof(Acc)) RowStatistics {
  Acc max;
  Acc scale;
};

// Of the blocks that a multiprocessor must hold.
template <class T>
inline constexpr int kMinRowBlocks = sizeof(T) == 8 ? 1 : resident_blocks(4, 3);

__device__ __forceinline__ float exponential(float x) { return __expf(x); }
__device__ __forceinline__ double exponential(double x) { return exp(x); }

template <class T>
__device__ __forceinline__ Accumulator<T> load_number(const std::byte* address, bool is_wide) {
  if (kIsHalfType<T> && is_wide) return *reinterpret_cast<const Accumulator<T>*>(address);
  return *reinterpret_cast<const T*>(address);
}

template <class T>
__device__ __forceinline__ Accumulator<T> weight_of(const CrossEntropy& loss, int index) {
  const auto [weights, stride_bytes] = loss.class_weights;
  if (weights == nullptr) return 1;
  return load_number<T>(weights + index * stride_bytes, loss.are_weights_wide);
}

struct Row {
  // `bad` is set for a label that is out of bounds, which is then ignored.
  __device__ __forceinline__ Row(const CrossEntropy& plan, unsigned number, bool& bad)
      : number(number) {
    int64_t offsets[kOperands] = {};
#pragma unroll 1
    for (int d = 0; d < plan.rows.rank; ++d) {
      const RowAxis& axis = plan.rows.axes[d];
      const auto [outer, position] = axis.size.divmod(number);
      number = outer;
#pragma unroll
      for (int i = 0; i < kOperands; ++i) offsets[i] += position * axis.strides_bytes[i];
    }
    source = plan.source + offsets[kSource];
    target = plan.target + offsets[kTarget];
    loss = plan.loss + offsets[kLoss];
    const int64_t raw = *reinterpret_cast<const int64_t*>(plan.labels.data + offsets[kLabels]);
    label = static_cast<int>(plan.labels.resolve(raw, bad));
  }

  __device__ __forceinline__ bool has_label() const { return label != kNoIndex; }

  unsigned number;
  int label;
  const std::byte* source;
  std::byte* target;
  std::byte* loss;
};

// A thread's place in one item of a plan: it is thread `lane` of the `lanes` that share `row`.
struct RowShare {
  __device__ __forceinline__ RowShare(const RowPlan& plan, unsigned item) {
    const TeamSeat seat(plan.team);
    const DivMod<unsigned> place = plan.parts.divmod(item);
    row = (place.quotient << (kTeamBlockBits - plan.team.member_bits)) +
          (seat.item << plan.team.group_bits) + seat.group;
    part = static_cast<int>(place.remainder);
    lane = (part << plan.team.member_bits) + seat.member;
    lanes = static_cast<int>(plan.parts.value()) << plan.team.member_bits;
    is_leader = seat.member == 0;
  }

  unsigned row;  // may lie past the last
  int part;
  int lane;
  int lanes;
  bool is_leader;
};

// The logits of classes `first`, `first + step` and so on, of which `count` exist.
template <class T, int kSize>
struct Logits {
  T values[kSize];
  int first;
  int step;
  int count;
};

// Shows `visit` each of a thread's logits. What it leaves there is written to the plan's target, if
// it has one. Unless `reads`, it is shown zeros.
template <class T, bool kTakesWords>
class RowWalk {
 public:
  __device__ __forceinline__ RowWalk(const RowPlan& plan, const Row& row, RowShare share,
                                     bool reads = true)
      : plan_(plan), row_(row), share_(share), reads_(reads), writes_(plan.target != nullptr) {}

  template <class Visit>
  __device__ __forceinline__ void operator()(Visit visit) const {
    if constexpr (!kTakesWords) {
#pragma unroll 1
      for (int at = share_.lane; at < plan_.classes; at += kElementsPerBatch * share_.lanes) {
        elements<kElementsPerBatch>(at, visit);
      }
    } else {
      // Words are aligned where they are written.
      const auto start = reinterpret_cast<uintptr_t>(writes_ ? row_.target : row_.source);
      const int head = min(static_cast<int>(-start % kMaxWordBytes / sizeof(T)), plan_.classes);
      const int body = (plan_.classes - head) & -kWordSize;
      if ((start ^ reinterpret_cast<uintptr_t>(row_.source)) % kMaxWordBytes == 0) {
        words</*kAligned=*/true>(head, head + body, visit);
      } else {
        words</*kAligned=*/false>(head, head + body, visit);
      }
#pragma unroll 1
      for (int at = share_.lane; at < plan_.classes - body; at += share_.lanes) {
        elements<1>(at < head ? at : at + body, visit);
      }
    }
  }

 private:
  static constexpr int kWordSize = kMaxWordBytes / sizeof(T);

  template <int kCount, class Visit>
  __device__ __forceinline__ void elements(int first, Visit& visit) const {
    Logits<T, kCount> logits{{}, first, share_.lanes, 0};
    const std::byte* source = row_.source + first * plan_.source_step_bytes;
#pragma unroll
    for (int i = 0; i < kCount; ++i, source += share_.lanes * plan_.source_step_bytes) {
      if (i != 0 && first + i * share_.lanes >= plan_.classes) break;
      logits.count = i + 1;
      if (reads_) logits.values[i] = *reinterpret_cast<const T*>(source);
    }
    visit(logits);
    std::byte* target = row_.target + first * plan_.target_step_bytes;
#pragma unroll
    for (int i = 0; i < kCount; ++i, target += share_.lanes * plan_.target_step_bytes) {
      if (writes_ && i < logits.count) *reinterpret_cast<T*>(target) = logits.values[i];
    }
  }

  // A shifted word takes two loads.
  template <bool kAligned, class Visit>
  __device__ __forceinline__ void words(int begin, int end, Visit& visit) const {
    constexpr int kWords = kAligned ? kWordsPerBatch : kWordsPerBatch / 2;
    const int step = share_.lanes * kWordSize;
#pragma unroll 1
    for (int first = begin + share_.lane * kWordSize; first < end; first += kWords * step) {
      const std::byte* addresses[kWords];
      ByteMask wanted[kWords];
      uint4 loaded[kWords] = {};
#pragma unroll
      for (int i = 0; i < kWords; ++i) {
        addresses[i] = row_.source + int64_t{first + i * step} * sizeof(T);
        wanted[i] = reads_ && first + i * step < end ? kWholeVector : 0;
        if (kAligned && wanted[i] != 0) loaded[i] = *reinterpret_cast<const uint4*>(addresses[i]);
      }
      if constexpr (!kAligned) load_vectors(addresses, wanted, plan_.source_storage, loaded);
#pragma unroll
      for (int i = 0; i < kWords && first + i * step < end; ++i) {
        Logits<T, kWordSize> logits{{}, first + i * step, 1, kWordSize};
        memcpy(static_cast<void*>(logits.values), &loaded[i], kMaxWordBytes);
        visit(logits);
        memcpy(&loaded[i], logits.values, kMaxWordBytes);
        if (writes_) {
          *reinterpret_cast<uint4*>(row_.target + int64_t{logits.first} * sizeof(T)) = loaded[i];
        }
      }
    }
  }

  const RowPlan& plan_;
  const Row& row_;
  RowShare share_;
  bool reads_;
  bool writes_;
};

}  // namespace surefoot::kernels::losses
