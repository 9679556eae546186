#include "support.h"

namespace surefoot::simulator {
namespace {

using Collectives = Simulated;

constexpr unsigned kAll = ~0U;

template <class Case>
__global__ void run_case(unsigned* results) {
  results[threadIdx.x] = Case::actual(threadIdx.x % 32, threadIdx.x);
}

// Each thread of two warps evaluates the first expression, and the host evaluates the second.
#define COLLECTIVE(Name, on_device, on_host)                                             \
  struct Name {                                                                          \
    __device__ static unsigned actual([[maybe_unused]] unsigned lane,                    \
                                      [[maybe_unused]] unsigned thread) {                \
      return on_device;                                                                  \
    }                                                                                    \
  };                                                                                     \
  TEST_F(Collectives, Name) {                                                            \
    const DeviceArray<unsigned> device(64);                                              \
    run_case<Name><<<1, 64>>>(device.get());                                             \
    const std::vector<unsigned> results = device.read();                                 \
    for (unsigned thread = 0; thread < 64; ++thread) {                                   \
      [[maybe_unused]] const unsigned lane = thread % 32;                                \
      EXPECT_EQ(results[thread], static_cast<unsigned>(on_host)) << "thread " << thread; \
    }                                                                                    \
  }

__host__ __device__ unsigned own_half(unsigned lane) { return lane < 16 ? 0xFFFF : 0xFFFF0000; }

// Inline assembly keeps the compiler from merging the two shuffles.
__device__ unsigned swap_from_two_branches(unsigned lane) {
  unsigned value = 0;
  if (lane % 2 == 0) {
    asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1; // even" : "=r"(value) : "r"(lane + 100));
  } else {
    asm volatile("shfl.sync.bfly.b32 %0, %1, 1, 31, -1; // odd" : "=r"(value) : "r"(lane + 200));
  }
  return value;
}

__device__ unsigned mask_after_uneven_loop(unsigned lane) {
#pragma unroll 1
  for (unsigned i = 0; i < lane; ++i) __nanosleep(i);
  return __activemask();
}

__device__ unsigned match_all(unsigned mask, unsigned value) {
  int unanimous = 0;
  const unsigned members = __match_all_sync(mask, value, &unanimous);
  return members + unanimous;
}

COLLECTIVE(ShuffleIndex, __shfl_sync(kAll, lane, 35, 8), lane / 8 * 8 + 3)
COLLECTIVE(ShuffleUp, __shfl_up_sync(kAll, lane, 3, 16), lane % 16 < 3 ? lane : lane - 3)
COLLECTIVE(ShuffleDown, __shfl_down_sync(kAll, lane, 5, 8), lane % 8 < 3 ? lane + 5 : lane)
COLLECTIVE(ShuffleButterfly, __shfl_xor_sync(kAll, thread, 21), thread ^ 21)
COLLECTIVE(ShuffleAcrossBranches, swap_from_two_branches(lane), (lane ^ 1) + 200 - lane % 2 * 100)
COLLECTIVE(BallotByHalves, __ballot_sync(own_half(lane), lane % 4 == 0),
           0x11111111 & own_half(lane))
COLLECTIVE(VoteAll, __all_sync(kAll, thread != 40), thread < 32)
COLLECTIVE(VoteAny, __any_sync(kAll, thread == 40), thread >= 32)
COLLECTIVE(MatchAny, __match_any_sync(kAll, (lane % 2ULL) << 40), 0x55555555U << lane % 2)
COLLECTIVE(MatchAll, match_all(own_half(lane), lane == 20), lane < 16 ? 0x10000 : 0)
COLLECTIVE(ReduceByHalves, __reduce_add_sync(own_half(lane), lane), lane < 16 ? 120 : 376)
COLLECTIVE(ReduceSignedMinimum, __reduce_min_sync(kAll, 5 - static_cast<int>(lane)), -26)
COLLECTIVE(ReduceInABranch, lane < 4 ? __reduce_or_sync(0xF, 2U << lane) : 0, lane < 4 ? 30 : 0)
COLLECTIVE(ActiveMaskInABranch, lane % 2 != 0 ? __activemask() : 0, lane % 2 * 0xAAAAAAAA)
COLLECTIVE(LanesReconverge, mask_after_uneven_loop(lane), kAll)
COLLECTIVE(BarrierCount, __syncthreads_count(thread % 3 == 0), 22)
COLLECTIVE(BarrierOr, __syncthreads_or(thread == 63), 1)
COLLECTIVE(BarrierAnd, __syncthreads_and(thread != 63), 0)

}  // namespace
}  // namespace surefoot::simulator
