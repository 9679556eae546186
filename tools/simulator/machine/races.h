// Finds accesses to shared memory that no barrier orders, whether or not this run shows the harm.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "machine/access.h"
#include "machine/program.h"

namespace surefoot::simulator {

// One for each block. Two threads' accesses to a byte conflict unless both load or both are atomic.
// A block's barrier orders them, and so does a __syncwarp of both; a shuffle or a vote does not.
class RaceDetector {
 public:
  RaceDetector(size_t shared_bytes, size_t warps) : history_(shared_bytes), meetings_(warps) {}

  void pass_barrier() { last_barrier_ = ++now_; }

  // Each of `lanes` has waited for the lanes in its mask.
  void pass_warp_barrier(const Warp& warp, LaneMask lanes, const Row<LaneMask>& masks);

  // Throws an Error at a conflict. The addresses are generic, and in bounds.
  void check(const Warp& warp, const Row<uint64_t>& addresses, LaneMask lanes, int bytes,
             Access access);

 private:
  struct Visit {
    uint32_t time = 0;  // before the first barrier, which is the block's start
    uint16_t thread = 0;
    bool is_atomic = false;
  };

  // Of many readers it keeps two, so it can miss a race but never invents one.
  struct History {
    Visit write;
    Visit read;
    Visit other_read;
  };

  bool is_unordered(const Visit& earlier, int thread) const;
  void remember_read(History& history, const Visit& visit) const;

  std::vector<History> history_;  // by byte
  // When a lane last waited for another, by warp and then by each of the two.
  std::vector<std::array<Row<uint32_t>, kWarpSize>> meetings_;
  uint32_t now_ = 1;
  uint32_t last_barrier_ = 1;
};

}  // namespace surefoot::simulator
