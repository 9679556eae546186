// The device half of a PlaneWalk.
#pragma once

#include "kernels/common/planes.h"
#include "kernels/common/team.cuh"
#include "kernels/common/vector.cuh"

namespace surefoot::kernels {

// How many of a batch's columns, which are `step` apart, lie within `distance`.
template <int kBatch, class Index>
__device__ __forceinline__ int columns_within(Index distance, Index step) {
  int count = 1;
#pragma unroll
  for (int i = 1; i < kBatch; ++i) count += i * step < distance;
  return count;
}

// Where one pixel of a vector of planes lies.
template <class Element, int kSize, bool kIsAdjacent>
struct Pixel {
  using Elements = Pack<Element, kSize>;
  using Word = Pack<Element, kIsAdjacent ? kMaxWordBytes / sizeof(Element) : 1>;
  static constexpr int kWordSize = sizeof(Word) / sizeof(Element);

  __device__ __forceinline__ Pixel moved(int64_t bytes) const {
    return {address + bytes, element_bytes};
  }

  __device__ __forceinline__ Elements load() const {
    Elements elements;
#pragma unroll
    for (int first = 0; first < kSize; first += kWordSize) {
      const Word word = Word::load(address_of(first));
#pragma unroll
      for (int i = 0; i < kWordSize; ++i) elements[first + i] = word[i];
    }
    return elements;
  }

  // Up to a batch of pixels, `step_bytes` apart. Their loads are all in flight together.
  template <int kBatch>
  __device__ __forceinline__ void load(Elements (&batch)[kBatch], int count,
                                       int64_t step_bytes) const {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      if (i == 0 || i < count) batch[i] = moved(i * step_bytes).load();
    }
  }

  __device__ __forceinline__ void store(const Elements& elements) const {
#pragma unroll
    for (int first = 0; first < kSize; first += kWordSize) {
      Word word;
#pragma unroll
      for (int i = 0; i < kWordSize; ++i) word[i] = elements[first + i];
      word.store(address_of(first));
    }
  }

  __device__ __forceinline__ std::byte* address_of(int i) const {
    return address + i * (kIsAdjacent ? int64_t{sizeof(Element)} : element_bytes);
  }

  std::byte* address;
  int64_t element_bytes;
};

// One thread's share of a walk: rows [row, row_end) of the target's column `x` at depth `z`.
template <class T, PlaneVector kVector>
struct Strip {
  using Element = T;
  using Index = std::conditional_t<kVector == PlaneVector::kSingle, int64_t, int>;
  static constexpr bool kIsAdjacent = kVector == PlaneVector::kAdjacent;
  static constexpr int kSize = kIsAdjacent                       ? kMaxWordBytes / sizeof(T)
                               : kVector == PlaneVector::kSpread ? kSpreadPlanes
                                                                 : 1;

  // For __launch_bounds__, from the blocks that fit a multiprocessor with four floats to a vector.
  static constexpr int min_blocks(int usual) {
    if (sizeof(T) == 8) return 1;
    return kSize == kSpreadPlanes ? resident_blocks(usual, 2) : 2;
  }

  __device__ __forceinline__ explicit Strip(const PlaneWalk& walk)
      : element_step(walk.element_step) {
    const TeamSeat seat(walk.team);
    Index number = (Index(blockIdx.x) << (kTeamBlockBits - walk.team.member_bits)) +
                   (seat.item << walk.team.group_bits) + seat.group;
    exists = number < Index(walk.items);
    writes = exists && seat.member == 0;
    if (!exists) number = 0;
    column_member = seat.member & ((1 << walk.column_member_bits) - 1);
    row_member = seat.member >> walk.column_member_bits;
    column_members = 1 << walk.column_member_bits;
    row_members = walk.team.members() >> walk.column_member_bits;

    Index vector = take_digit(number, walk.inner_vectors);
    x = take_digit(number, walk.columns);
    row = take_digit(number, walk.strips) * walk.strip_rows;
    row_end = min(row + walk.strip_rows, Index(walk.target_sizes[kHeight]));
    z = take_digit(number, walk.depths);
    if constexpr (!kIsAdjacent) vector += take_digit(number, walk.outer_vectors);
    batch = number;
    plane = min(vector * walk.vector_step, walk.last_vector);
  }

  template <class Own = T>
  __device__ __forceinline__ Pixel<Own, kSize, kIsAdjacent> at(const Planes& planes, Index depth,
                                                               Index height, Index width) const {
    return {planes.data + batch * planes.batch_bytes + plane * planes.plane_bytes +
                depth * planes.step_bytes[kDepth] + height * planes.step_bytes[kHeight] +
                width * planes.step_bytes[kWidth],
            element_step * planes.plane_bytes};
  }

  // The top of the strip.
  template <class Own = T>
  __device__ __forceinline__ Pixel<Own, kSize, kIsAdjacent> own(const Planes& planes) const {
    return at<Own>(planes, z, row, x);
  }

  bool exists;  // one that does not may still have to arrive at its block's barrier
  bool writes;
  int column_member, column_members, row_member, row_members;
  Index z, row, row_end, x;
  Index batch;
  int64_t plane;
  int64_t element_step;
};

// Launches the kernel that `choose` returns for the walk's kind of Strip.
template <class Plan, class Choose, class... Extras>
cudaError_t launch_walk(Choose choose, cudaStream_t stream, const Plan& plan,
                        const Extras&... extras) {
  with_floating(plan.dtype, [&]<class T>(T) {
    auto kernel = plan.vector == PlaneVector::kSingle
                      ? choose(std::type_identity<Strip<T, PlaneVector::kSingle>>())
                      : choose(std::type_identity<Strip<T, PlaneVector::kSpread>>());
    if constexpr (sizeof(T) < sizeof(double)) {
      if (plan.vector == PlaneVector::kAdjacent) {
        kernel = choose(std::type_identity<Strip<T, PlaneVector::kAdjacent>>());
      }
    }
    kernel<<<plan.blocks, kTeamThreads, 0, stream>>>(plan, extras...);
  });
  return cudaGetLastError();
}

}  // namespace surefoot::kernels
