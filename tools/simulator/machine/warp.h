// One warp: its registers, and the order in which its lanes run when they diverge.
#pragma once

#include <driver_types.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "machine/critical_path.h"
#include "machine/program.h"

namespace surefoot::simulator {

class Block;
class Grid;

// Lanes leave their votes for a barrier here. The decoder reserves it in every program.
constexpr Operand kVotes{Operand::kRegisters, 0};

class Warp {
 public:
  enum class State { kRunnable, kAtBarrier, kExited };

  // The votes cast at a barrier.
  struct Tally {
    uint32_t ayes = 0;
    uint32_t voters = 0;
  };

  // A cp.async, which reaches shared memory only when its thread waits for it.
  struct AsyncCopy {
    std::byte* target;
    std::array<std::byte, 16> data;
    int bytes;
    int lane;
    uint32_t age;  // how many groups the thread has committed since
  };

  Warp(Grid& grid, Block& block, uint32_t index);

  // Runs until the warp blocks, exits or has spent `fuel` instructions. Returns true if it stopped
  // because it seems to be polling memory that another warp must write.
  bool run(int64_t fuel);

  State state() const { return state_; }
  LaneMask live() const { return live_; }

  bool waits_at(uint32_t barrier) const {
    return state_ == State::kAtBarrier && barrier_ == barrier;
  }
  void add_votes(Tally& total) const;
  void pass_barrier(Tally total);

  // The rest is for instruction handlers.

  template <class Cell>
  Row<Cell>& row(Operand operand) const {
    return *reinterpret_cast<Row<Cell>*>(banks_[operand.bank] + operand.offset_bytes);
  }
  LaneMask& predicate(Operand operand) const {
    return *reinterpret_cast<LaneMask*>(banks_[operand.bank] + operand.offset_bytes);
  }
  // Lane 0's local memory. Each lane's follows the last.
  std::byte* local_memory() const { return local_memory_; }

  // Notes an instruction that a wait loop would use, which hastens the end of the warp's turn.
  void note_poll() { patience_ -= kPatience / kPollsPerTurn; }

  // Counts what an instruction costs beyond its weight, where that depends on its operands.
  void add_instructions(uint64_t count) { instructions_ += count; }

  [[noreturn]] void fail(int lane, cudaError_t code, const std::string& what) const;

  Grid& grid;
  Block& block;
  const uint32_t index;

  // Where the memory instruction in progress lands in the host; see machine/access.h.
  Row<std::byte*> pointers;
  bool one_pointer = false;  // every lane uses pointers[0]

  Tally tally;
  std::vector<AsyncCopy> async_copies;
  std::unique_ptr<CriticalPath> critical_path;  // only while the launch is counted

 private:
  static constexpr int64_t kPatience = 1 << 20;  // loop iterations in one turn
  static constexpr int64_t kPollsPerTurn = 64;

  enum class Wait : uint8_t { kNone, kCollective, kBarrier, kNextTurn };

  // Lanes that are at the same instruction. Each live lane is in exactly one path.
  struct Path {
    uint32_t pc;
    LaneMask lanes;
    Wait wait;
  };

  void start();
  void finish();
  void add_path(const Instruction* at, LaneMask lanes, Wait wait = Wait::kNone);
  bool run_lowest_path(int64_t& fuel);
  template <bool kCounted>
  int64_t follow(Path path, const Instruction* join, int64_t fuel);
  bool release_collectives();
  bool resume_stalled_paths();
  void enter_barrier();

  const Instruction* code_;
  std::array<std::byte*, 2> banks_{};
  std::byte* local_memory_ = nullptr;
  std::vector<CacheLine> storage_;

  std::array<Path, kWarpSize> paths_;
  int num_paths_ = 0;
  LaneMask live_;
  State state_ = State::kRunnable;
  uint32_t barrier_ = 0;
  int64_t patience_ = kPatience;
  uint64_t instructions_ = 0;
};

}  // namespace surefoot::simulator
