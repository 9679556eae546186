#include "machine/meter.h"

#include <algorithm>
#include <bit>
#include <span>

namespace surefoot::simulator {
namespace {

constexpr uint64_t kSectorBytes = 32;
constexpr int kBanks = 32;
constexpr int kBankBytes = 4;

// What an H100 gets through, roughly, in the time that DRAM takes to move one sector.
constexpr double kInstructionsPerSector = 5;
constexpr double kLoadsPerSector = 10;
constexpr double kStoresPerSector = 2;

Counts priced(Counts counts) {
  counts.launches = 1;
  counts.cost = std::max({static_cast<double>(counts.dram_sectors),
                          static_cast<double>(counts.instructions) / kInstructionsPerSector,
                          static_cast<double>(counts.load_sectors) / kLoadsPerSector,
                          static_cast<double>(counts.store_sectors) / kStoresPerSector});
  return counts;
}

// The different values of address / unit_bytes among `lanes`, kept in `buffer`.
std::span<uint64_t> distinct_units(const Row<uint64_t>& addresses, LaneMask lanes,
                                   uint64_t unit_bytes, Row<uint64_t>& buffer) {
  const int shift = std::countr_zero(unit_bytes);
  auto end = buffer.begin();
  for (; lanes != 0; lanes &= lanes - 1) *end++ = addresses[std::countr_zero(lanes)] >> shift;
  if (!std::is_sorted(buffer.begin(), end)) std::sort(buffer.begin(), end);
  return {buffer.begin(), std::unique(buffer.begin(), end)};
}

uint64_t sectors_spanned(uint64_t address, size_t bytes) {
  return bytes == 0 ? 0 : (address + bytes - 1) / kSectorBytes - address / kSectorBytes + 1;
}

}  // namespace

size_t Meter::SectorSet::add(const Row<uint64_t>& addresses, LaneMask lanes) {
  Row<uint64_t> buffer;
  const std::span sectors = distinct_units(addresses, lanes, kSectorBytes, buffer);
  for (size_t i = 0; i < sectors.size();) {
    const uint64_t number = sectors[i] / kPageSectors;
    std::bitset<kPageSectors>& page = pages_[number];
    for (; i < sectors.size() && sectors[i] / kPageSectors == number; ++i) {
      page[sectors[i] % kPageSectors] = true;
    }
  }
  return sectors.size();
}

size_t Meter::SectorSet::size() const {
  size_t total = 0;
  for (const auto& [number, page] : pages_) total += page.count();
  return total;
}

void Meter::add_global_load(const Row<uint64_t>& addresses, LaneMask lanes) {
  counts_.load_sectors += read_.add(addresses, lanes);
}

void Meter::add_global_store(const Row<uint64_t>& addresses, LaneMask lanes) {
  counts_.store_sectors += written_.add(addresses, lanes);
}

// A request is served in phases of 128 bytes: a warp of words, or a half or a quarter of a warp of
// wider accesses. A phase is replayed for each further word that it needs from its busiest bank.
void Meter::add_shared_access(const Row<uint64_t>& addresses, LaneMask lanes, int bytes) {
  const int unit_bytes = std::max(bytes, kBankBytes);
  const int phase_lanes = kBanks * kBankBytes / unit_bytes;
  for (int first = 0; first < kWarpSize; first += phase_lanes) {
    const LaneMask phase = lanes & (kAllLanes >> (kWarpSize - phase_lanes) << first);
    Row<uint64_t> buffer;
    std::array<int, kBanks> demand{};
    int busiest = 1;
    for (const uint64_t unit : distinct_units(addresses, phase, unit_bytes, buffer)) {
      busiest = std::max(busiest, ++demand[unit & (phase_lanes - 1)]);
    }
    counts_.bank_conflicts += busiest - 1;
  }
}

Counts Meter::total() const {
  Counts counts = counts_;
  counts.dram_sectors = read_.size() + written_.size();
  return priced(counts);
}

Counts transfer_counts(uint64_t source, size_t read_bytes, uint64_t target, size_t written_bytes) {
  Counts counts;
  counts.load_sectors = sectors_spanned(source, read_bytes);
  counts.store_sectors = sectors_spanned(target, written_bytes);
  counts.dram_sectors = counts.load_sectors + counts.store_sectors;
  return priced(counts);
}

Counts& operator+=(Counts& total, const Counts& part) {
  total.launches += part.launches;
  total.host_waits += part.host_waits;
  total.instructions += part.instructions;
  total.dram_sectors += part.dram_sectors;
  total.load_sectors += part.load_sectors;
  total.store_sectors += part.store_sectors;
  total.bank_conflicts += part.bank_conflicts;
  total.cost += part.cost;
  return total;
}

}  // namespace surefoot::simulator
