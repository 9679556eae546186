// Counts what one launch does.
#pragma once

#include <cstddef>
#include <cstdint>

#include "control.h"
#include "machine/program.h"
#include "machine/sectors.h"

namespace surefoot::simulator {

// One warp's access to memory. No lane's is wider than a sector or crosses into the next.
struct Request {
  const Row<uint64_t>& addresses;
  LaneMask lanes;
  int bytes;
};

class Meter {
 public:
  explicit Meter(L2Contents& l2) : sectors_(l2) {}

  void add_instructions(uint64_t count) { counts_.instructions += count; }
  void add_double_instructions(uint64_t count) { profile_.double_instructions += count; }
  // Takes the figures of the block's slowest warp.
  void add_block(float trips, uint64_t instructions);

  // These two return when the last of the answer arrives, in trips like `departure`.
  float add_global_load(const Request& request, uint32_t block, float departure);
  float add_global_atomic(const Request& request, float departure);
  void add_global_store(const Request& request);
  void add_prefetch(const Request& request);
  void add_shared_access(const Request& request);
  void add_parameter_load(const Request& request);

  // Ends the launch. The caller adds what it knows itself: the name and a block's resources.
  KernelCounts finish();

 private:
  template <class Visit>
  void for_each_sector(const Request& request, Visit visit);

  Counts counts_;
  Profile profile_;
  SectorTable sectors_;
};

// The counts of a copy, or with no `read_bytes` of a memset.
Counts transfer_counts(uint64_t source, size_t read_bytes, uint64_t target, size_t written_bytes);

Counts& operator+=(Counts& total, const Counts& part);

}  // namespace surefoot::simulator
