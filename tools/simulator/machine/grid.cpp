#include "machine/grid.h"

#include <algorithm>
#include <list>
#include <numeric>

#include "machine/block.h"
#include "machine/card.h"
#include "machine/error.h"

namespace surefoot::simulator {
namespace {

// Blocks that run side by side in a shuffled launch, so that races between blocks can happen.
constexpr size_t kShuffledBlocks = 4;

// A launch that stalls this often while no block starts or ends is taken to be hung.
constexpr uint64_t kMaxStalls = 200'000;

// Hands out each block of a grid once.
class BlockQueue {
 public:
  explicit BlockQueue(Grid& grid) : remaining_(volume(grid.launch.grid_shape)) {
    if (!grid.shuffled()) return;
    started_.resize(remaining_);
    order_.resize(remaining_);
    std::iota(order_.begin(), order_.end(), 0);
    for (size_t i = order_.size(); i > 1; --i) {
      std::swap(order_[i - 1], order_[grid.random_below(i)]);
    }
  }

  bool empty() const { return remaining_ == 0; }

  uint64_t take_lowest() {
    if (started_.empty()) {
      --remaining_;
      return lowest_++;
    }
    while (started_[lowest_]) ++lowest_;
    return take(lowest_);
  }

  uint64_t take_any() {
    if (started_.empty()) return take_lowest();
    while (started_[order_.back()]) order_.pop_back();
    return take(order_.back());
  }

 private:
  uint64_t take(uint64_t block) {
    started_[block] = true;
    --remaining_;
    return block;
  }

  uint64_t remaining_;
  uint64_t lowest_ = 0;
  std::vector<uint64_t> order_;  // both empty unless shuffled
  std::vector<bool> started_;
};

}  // namespace

Grid::Grid(const Launch& launch, const AddressSpace& memory, Meter* meter, uint64_t shuffle_seed)
    : launch(launch),
      memory(memory),
      meter(meter),
      thread_indices(round_up(volume(launch.block_shape), kWarpSize) / kWarpSize),
      shuffled_(shuffle_seed != 0),
      random_(shuffle_seed) {
  const dim3 shape = launch.block_shape;
  for (uint32_t thread = 0; thread < volume(shape); ++thread) {
    auto& [x, y, z] = thread_indices[thread / kWarpSize];
    x[thread % kWarpSize] = thread % shape.x;
    y[thread % kWarpSize] = thread / shape.x % shape.y;
    z[thread % kWarpSize] = thread / shape.x / shape.y;
  }
}

// As few blocks as possible are resident, which keeps their registers in cache. A block that stalls
// may be waiting for one that has not started: a look-back scan for an earlier block, a grid-wide
// barrier for all of them. So stalls admit more blocks, lowest first, up to what the device holds.
void Grid::run() {
  const size_t wanted = shuffled_ ? kShuffledBlocks : 1;
  const size_t capacity = static_cast<size_t>(card().multiprocessors) *
                          card().occupancy(volume(launch.block_shape), launch.shared_bytes);
  BlockQueue queue(*this);
  std::list<Block> resident;
  uint64_t stalls = 0;

  while (!queue.empty() || !resident.empty()) {
    const size_t num_stalled = std::ranges::count_if(resident, &Block::has_stalled);
    const bool all_stalled = num_stalled == resident.size();
    const size_t room =
        std::min(capacity, all_stalled ? std::max(wanted, num_stalled + 1) : wanted);
    while (!queue.empty() && resident.size() < room) {
      resident.emplace_back(*this, num_stalled == 0 ? queue.take_any() : queue.take_lowest());
      stalls = 0;
    }
    for (auto block = resident.begin(); block != resident.end();) {
      stalls += block->run_round();
      if (block->finished()) {
        block = resident.erase(block);
        stalls = 0;
      } else {
        ++block;
      }
    }
    if (stalls > kMaxStalls) {
      throw Error(cudaErrorLaunchTimeout, "deadlock: threads poll memory that nothing will write");
    }
  }
}

}  // namespace surefoot::simulator
