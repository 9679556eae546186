#include "machine/sectors.h"

#include "machine/card.h"

namespace surefoot::simulator {

Sector& SectorTable::at(uint64_t address) {
  const uint64_t number = address / kSectorBytes / kPageSectors;
  if (recent_ == nullptr || number != recent_number_) {
    const auto [entry, is_new] = pages_.try_emplace(number);
    recent_ = &entry->second;
    recent_number_ = number;
    if (const auto cached = is_new ? l2_.find(number) : l2_.end(); cached != l2_.end()) {
      for (size_t i = 0; i < kPageSectors; ++i) (*recent_)[i].in_l2 = cached->second[i];
    }
  }
  return (*recent_)[address / kSectorBytes % kPageSectors];
}

// A full cache keeps only the last launch's sectors.
void SectorTable::leave_in_l2() const {
  if (l2_.size() * kPageSectors * kSectorBytes > card().l2_mib << 20) l2_.clear();
  for (const auto& [number, page] : pages_) {
    std::bitset<kPageSectors>& cached = l2_[number];
    for (size_t i = 0; i < kPageSectors; ++i) cached[i] = page[i].in_l2 || page[i].is_written();
  }
}

}  // namespace surefoot::simulator
