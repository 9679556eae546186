// A hash of an index tensor's values in any order. It outlives the tensor, and tells which field of
// a batch the tensor was made from.
#pragma once

#include <cstdint>

#include "kernels/common/integers.h"

namespace surefoot::kernels {

// A fingerprint is the sum of these over the entries, so those of a tensor's parts add up to its
// own. python/surefoot/_data/views.py has the same function.
SUREFOOT_HOST_DEVICE uint64_t fingerprint_of(int64_t value) {
  const uint64_t spread = (static_cast<uint64_t>(value) + 0x51ED270B) * 0x2545F4914F6CDD1D;
  const uint64_t mixed = spread ^ static_cast<uint64_t>(static_cast<int64_t>(spread) >> 32);
  return mixed * mixed;
}

}  // namespace surefoot::kernels
