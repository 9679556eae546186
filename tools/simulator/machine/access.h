// Checks and counts a warp's memory accesses, and turns their addresses into host pointers.
#pragma once

#include <cstddef>
#include <cstdint>

#include "machine/program.h"

namespace surefoot::simulator {

// A generic address is a global one, or an offset into one of these windows.
constexpr uint64_t kSharedWindow = uint64_t{0x51} << 56;
constexpr uint64_t kLocalWindow = uint64_t{0x52} << 56;
constexpr uint64_t kParameterWindow = uint64_t{0x53} << 56;

constexpr bool in_window(uint64_t address, uint64_t window) {
  constexpr uint64_t kReach = uint64_t{1} << 31;  // either way, so that an underrun is recognized
  return address - window + kReach < 2 * kReach;
}

// Keeping only the low half makes this harmless on an address that is generic already.
constexpr uint64_t to_generic(uint64_t offset, uint64_t window) {
  return window + static_cast<uint64_t>(int64_t{static_cast<int32_t>(offset)});
}

enum class Access { kLoad, kConstantLoad, kStore, kAtomic };

// Sets `warp.pointers` for an access of `instruction.access_bytes` at each generic address, or
// throws an Error. Lanes that take no part get a pointer that is safe to read.
void locate(Warp& warp, const Instruction& instruction, const Row<uint64_t>& addresses,
            LaneMask lanes, Access access);

// The checked, uncounted host pointer for one lane's read.
const std::byte* locate_one(Warp& warp, int lane, uint64_t address, size_t bytes);

}  // namespace surefoot::simulator
