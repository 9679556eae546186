// The device half of a team.
#pragma once

#include <cstring>

#include "kernels/common/grid.h"
#include "kernels/common/team.h"

namespace surefoot::kernels {

// This thread's place in its block.
struct TeamSeat {
  __device__ __forceinline__ explicit TeamSeat(TeamShape shape)
      : group(threadIdx.x & ((1 << shape.group_bits) - 1)),
        member((threadIdx.x >> shape.group_bits) & (shape.members() - 1)),
        item(threadIdx.x >> shape.bits()) {}

  int group;
  int member;
  int item;
};

// Leaves in a team's first member the `add` of all members' states, always in the same order. Every
// thread of the block arrives. `shape` has at most kGroupBits.
template <int kGroupBits = kMaxGroupBits, class State>
__device__ __forceinline__ void sum_over_team(State& state, TeamShape shape) {
  constexpr int kWords = sizeof(State) / sizeof(uint32_t);
  const int team_threads = 1 << shape.bits();
  uint32_t words[kWords];
  const auto add_words = [&] {
    State other;
    memcpy(&other, words, sizeof(other));
    state.add(other);
  };

#pragma unroll 1
  for (int distance = 1 << shape.group_bits; distance < min(team_threads, kWarpSize);
       distance *= 2) {
    memcpy(words, &state, sizeof(state));
#pragma unroll
    for (uint32_t& word : words) word = __shfl_down_sync(kWholeWarp, word, distance);
    add_words();
  }
  if (team_threads <= kWarpSize) return;

  __shared__ uint32_t of_warps[kWords][kTeamThreads / kWarpSize][1 << kGroupBits];
  const unsigned warp = threadIdx.x / kWarpSize;
  const unsigned lane = threadIdx.x % kWarpSize;
  if (lane >> shape.group_bits == 0) {
    memcpy(words, &state, sizeof(state));
#pragma unroll
    for (int i = 0; i < kWords; ++i) of_warps[i][warp][lane] = words[i];
  }
  __syncthreads();
  if (TeamSeat(shape).member != 0) return;
#pragma unroll 1
  for (int other = 1; other < team_threads / kWarpSize; ++other) {
#pragma unroll
    for (int i = 0; i < kWords; ++i) words[i] = of_warps[i][warp + other][lane];
    add_words();
  }
}

}  // namespace surefoot::kernels
