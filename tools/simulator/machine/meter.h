// Counts what one launch does, and prices it.
#pragma once

#include <bitset>
#include <cstddef>
#include <cstdint>
#include <unordered_map>

#include "control.h"
#include "machine/program.h"

namespace surefoot::simulator {

class Meter {
 public:
  void add_instructions(uint64_t count) { counts_.instructions += count; }

  // Each takes one warp's request. No access is wider than a sector or crosses into the next.
  void add_global_load(const Row<uint64_t>& addresses, LaneMask lanes);
  void add_global_store(const Row<uint64_t>& addresses, LaneMask lanes);
  void add_shared_access(const Row<uint64_t>& addresses, LaneMask lanes, int bytes);

  Counts total() const;

 private:
  class SectorSet {
   public:
    // Adds the sectors of a request, and returns how many different ones the request has.
    size_t add(const Row<uint64_t>& addresses, LaneMask lanes);
    size_t size() const;

   private:
    static constexpr size_t kPageSectors = 4096;
    std::unordered_map<uint64_t, std::bitset<kPageSectors>> pages_;
  };

  Counts counts_;
  SectorSet read_;
  SectorSet written_;
};

// The counts of a copy, or with no `read_bytes` of a memset.
Counts transfer_counts(uint64_t source, size_t read_bytes, uint64_t target, size_t written_bytes);

Counts& operator+=(Counts& total, const Counts& part);

}  // namespace surefoot::simulator
