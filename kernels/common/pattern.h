#pragma once

#include <array>
#include <cstddef>

#include "kernels/common/alignment.h"

namespace surefoot::kernels {

// A constant as a kernel that only moves data takes it: one element, repeated to fill any word.
struct alignas(kMaxWordBytes) Pattern {
  std::array<std::byte, kMaxWordBytes> bytes{};

  static Pattern repeating(const std::byte* element, int element_bytes) {
    Pattern pattern;
    for (int i = 0; i < kMaxWordBytes; ++i) pattern.bytes[i] = element[i % element_bytes];
    return pattern;
  }
};

}  // namespace surefoot::kernels
