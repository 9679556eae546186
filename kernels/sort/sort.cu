// A block takes one tile. To place it, each warp ranks its part, 32 entries at a time and in order,
// so the sort is stable.

#include "kernels/sort/sort.h"

#include <cub/block/block_scan.cuh>
#include <cub/device/device_radix_sort.cuh>

#include "kernels/common/grid.h"
#include "kernels/common/peers.cuh"
#include "kernels/sort/sort.cuh"

namespace surefoot::kernels {
namespace {

constexpr int kWarps = kSortThreads / kWarpSize;
constexpr int kMaxDigits = 1 << kMaxDigitBits;
static_assert(kMaxDigits == 2 * kSortThreads, "a thread takes a pair of digits");

__global__ void __launch_bounds__(kSortThreads)
    count_digits(const __grid_constant__ SortPairs pairs, const uint32_t* keys, const int pass) {
  const auto* words = reinterpret_cast<const uint4*>(keys + blockIdx.x * kSortTile) + threadIdx.x;
  uint4 loaded[kSortItems / 4];
#pragma unroll
  for (int i = 0; i < kSortItems / 4; ++i) loaded[i] = words[i * kSortThreads];
  const TileCounter counter(pairs, pass);
#pragma unroll
  for (const uint4& word : loaded) {
    counter.add(word.x);
    counter.add(word.y);
    counter.add(word.z);
    counter.add(word.w);
  }
  counter.store();
}

using DigitScan = cub::BlockScan<uint64_t, kSortThreads, cub::BLOCK_SCAN_WARP_SCANS>;

struct TileStorage {
  union alignas(16) {
    uint32_t counters[kWarps][kMaxDigits];  // in the end, the rank of a warp's first of each digit
    uint2 pairs[kSortTile];
  };
  alignas(8) uint32_t rank_to_place[kMaxDigits];  // what to add, for each digit
  DigitScan::TempStorage scan;
};

// The position of a thread's first item. Its others follow at intervals of kWarpSize.
__device__ __forceinline__ uint32_t first_position() {
  return blockIdx.x * kSortTile + threadIdx.x / kWarpSize * (kWarpSize * kSortItems) +
         threadIdx.x % kWarpSize;
}

__device__ __forceinline__ uint2 plus(uint2 a, uint2 b) { return {a.x + b.x, a.y + b.y}; }

__device__ __forceinline__ uint2& own_pair(uint32_t* by_digit) {
  return reinterpret_cast<uint2*>(by_digit)[threadIdx.x];
}

// How often the thread's two digits occur.
struct Occurrences {
  uint2 in_earlier_tiles{};
  uint2 in_all_tiles{};
};

__device__ __forceinline__ Occurrences occurrences_of(const SortPairs& pairs) {
  const SortPlan& plan = pairs.plan;
  Occurrences found;
#pragma unroll 4
  for (int tile = 0; tile < plan.tiles; ++tile) {
    if (tile == blockIdx.x) found.in_earlier_tiles = found.in_all_tiles;
    found.in_all_tiles = plus(found.in_all_tiles, own_pair(pairs.scratch + tile * plan.digits()));
  }
  return found;
}

// From each warp's counts, to its first ranks and to `rank_to_place`.
__device__ __forceinline__ void scan_digits(const SortPairs& pairs, TileStorage& storage) {
  const bool has_digits = 2 * threadIdx.x < pairs.plan.digits();
  uint2 here{};
  Occurrences found;
  if (has_digits) {
#pragma unroll
    for (uint32_t* counters : storage.counters) here = plus(here, own_pair(counters));
    found = occurrences_of(pairs);
  }
  // One scan serves the tile, in the low half, and the whole list.
  uint64_t below = uint64_t{found.in_all_tiles.x + found.in_all_tiles.y} << 32 | (here.x + here.y);
  DigitScan(storage.scan).ExclusiveSum(below, below);
  if (!has_digits) return;

  uint2 rank{static_cast<uint32_t>(below), static_cast<uint32_t>(below) + here.x};
  const auto start = static_cast<uint32_t>(below >> 32);
  const uint2 place = plus({start, start + found.in_all_tiles.x}, found.in_earlier_tiles);
  own_pair(storage.rank_to_place) = {place.x - rank.x, place.y - rank.y};
#pragma unroll
  for (uint32_t* counters : storage.counters) {
    const uint2 count = own_pair(counters);
    own_pair(counters) = rank;
    rank = plus(rank, count);
  }
}

// Gives each key its rank: its place if the tile were sorted alone. The whole block calls it.
__device__ __forceinline__ void rank_tile(const SortPairs& pairs, int pass,
                                          const uint32_t (&keys)[kSortItems], TileStorage& storage,
                                          uint32_t (&ranks)[kSortItems]) {
  const auto digit = [&](uint32_t key) { return pairs.plan.digit(key, pass); };
  const unsigned lane = threadIdx.x % kWarpSize;
  uint32_t* counters = storage.counters[threadIdx.x / kWarpSize];
#pragma unroll 1
  for (int d = 4 * lane; d < pairs.plan.digits(); d += 4 * kWarpSize) {
    *reinterpret_cast<uint4*>(counters + d) = {};
  }
#pragma unroll
  for (int i = 0; i < kSortItems; ++i) {
    uint32_t& counter = counters[digit(keys[i])];
    __syncwarp();
    const uint32_t earlier = counter;
    const unsigned peers = lanes_that_share(counter);
    ranks[i] = earlier + __popc(peers & ((1U << lane) - 1));
    __syncwarp();
    if (peers >> lane == 1) counter = ranks[i] + 1;  // the last of the peers
  }
  __syncthreads();
  scan_digits(pairs, storage);
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kSortItems; ++i) ranks[i] += counters[digit(keys[i])];
}

// The pairs go through shared memory, so that neighbouring lanes store to neighbouring places.
__global__ void __launch_bounds__(kSortThreads, half_occupancy(kSortThreads))
    place_pairs(const __grid_constant__ SortPairs pairs, const int pass) {
  __shared__ TileStorage storage;
  const SortBuffers from = pass % 2 == 0 ? pairs.input : pairs.spare;
  const SortBuffers to = pass % 2 == 0 ? pairs.spare : pairs.input;
  const uint32_t first = first_position();
  uint32_t keys[kSortItems];
  uint32_t values[kSortItems];
#pragma unroll
  for (int i = 0; i < kSortItems; ++i) keys[i] = (from.keys + first)[i * kWarpSize];
#pragma unroll
  for (int i = 0; i < kSortItems; ++i) values[i] = (from.values + first)[i * kWarpSize];

  uint32_t ranks[kSortItems];
  rank_tile(pairs, pass, keys, storage, ranks);
  __syncthreads();  // the pairs overwrite the counters
#pragma unroll
  for (int i = 0; i < kSortItems; ++i) storage.pairs[ranks[i]] = {keys[i], values[i]};
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kSortItems; ++i) {
    const uint32_t rank = i * kSortThreads + threadIdx.x;
    const uint2 pair = storage.pairs[rank];
    const uint32_t place = rank + storage.rank_to_place[pairs.plan.digit(pair.x, pass)];
    to.keys[place] = pair.x;
    to.values[place] = pair.y;
  }
}

// With no scratch, it only sets `pairs.scratch_bytes`.
cudaError_t sort_with_cub(SortPairs& pairs, SortBuffers* sorted, cudaStream_t stream) {
  cub::DoubleBuffer<uint32_t> keys(pairs.input.keys, pairs.spare.keys);
  cub::DoubleBuffer<uint32_t> values(pairs.input.values, pairs.spare.values);
  const cudaError_t status = cub::DeviceRadixSort::SortPairs(
      pairs.scratch, pairs.scratch_bytes, keys, values,
      static_cast<uint32_t>(pairs.plan.padded_entries()), 0, key_bits(pairs.plan.no_key), stream);
  *sorted = {keys.Current(), values.Current()};
  return status;
}

}  // namespace

cudaError_t sort_scratch_bytes(const SortPlan& plan, size_t& bytes) {
  SortPairs query{.plan = plan, .scratch_bytes = plan.num_counts() * sizeof(uint32_t)};
  const cudaError_t status =
      plan.uses_cub ? sort_with_cub(query, &query.spare, nullptr) : cudaSuccess;
  bytes = query.scratch_bytes;
  return status;
}

cudaError_t launch(SortPairs pairs, SortBuffers* sorted, cudaStream_t stream) {
  const SortPlan& plan = pairs.plan;
  if (plan.uses_cub) return sort_with_cub(pairs, sorted, stream);
  *sorted = plan.passes % 2 == 0 ? pairs.input : pairs.spare;
  for (int pass = 0; pass < plan.passes; ++pass) {
    const uint32_t* keys = pass % 2 == 0 ? pairs.input.keys : pairs.spare.keys;
    if (pass != 0) count_digits<<<plan.tiles, kSortThreads, 0, stream>>>(pairs, keys, pass);
    place_pairs<<<plan.tiles, kSortThreads, 0, stream>>>(pairs, pass);
  }
  return cudaGetLastError();
}

}  // namespace surefoot::kernels
