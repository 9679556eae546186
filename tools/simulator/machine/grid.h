// Runs the blocks of one kernel launch.
#pragma once

#include <vector_types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <random>
#include <vector>

#include "machine/address_space.h"
#include "machine/program.h"

namespace surefoot::simulator {

class Meter;

// The same on every card.
constexpr int kMaxThreadsPerBlock = 1024;
inline constexpr std::array<int, 3> kMaxBlockShape{1024, 1024, 64};
inline constexpr std::array<int, 3> kMaxGridShape{INT32_MAX, 65535, 65535};

inline uint64_t volume(dim3 shape) { return uint64_t{shape.x} * shape.y * shape.z; }

struct Launch {
  std::shared_ptr<const Program> program;
  dim3 grid_shape;
  dim3 block_shape;
  size_t shared_bytes;  // static and dynamic
  int device;
  std::vector<std::byte> parameters;
  bool checks_races;
};

// What the blocks of a running launch share.
class Grid {
 public:
  // `meter` may be null. A `shuffle_seed` of zero runs blocks and warps in order.
  Grid(const Launch& launch, const AddressSpace& memory, Meter* meter, uint64_t shuffle_seed);

  // Throws an Error at the first violation.
  void run();

  bool shuffled() const { return shuffled_; }
  uint64_t random_below(uint64_t bound) { return random_() % bound; }

  const Launch& launch;
  const AddressSpace& memory;
  Meter* const meter;

  // %tid along x, y and z, for each warp of a block.
  std::vector<std::array<Row<uint32_t>, 3>> thread_indices;
  // The allocation that an instruction last touched, by the instruction's position.
  std::array<const Allocation*, 256> recent_allocations{};
  uint64_t clock = 0;

 private:
  bool shuffled_;
  std::mt19937_64 random_;
};

}  // namespace surefoot::simulator
