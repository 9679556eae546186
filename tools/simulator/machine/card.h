// The card that every device of the process stands for.
#pragma once

#include <cstddef>

namespace surefoot::simulator {

// A row of python/surefoot_simulator/cards.csv.
struct Card {
  const char* name;
  int capability;  // 75 for 7.5
  int multiprocessors;
  // What one multiprocessor holds.
  int threads;
  int blocks;
  size_t shared_kib;
  // A block's shared memory: the most that it may ask for, and what the system adds.
  size_t block_shared_kib;
  size_t reserved_shared_kib;
  size_t l2_mib;
  // Only the time model reads the rest.
  double gigahertz;
  double terabytes_per_second;
  int doubles_per_cycle;

  // How many such blocks fit on a multiprocessor at once.
  int occupancy(size_t block_threads, size_t shared_bytes) const;
};

// The one that SUREFOOT_SIM_CARD names. An unknown name ends the process.
const Card& card();

}  // namespace surefoot::simulator
