// Division by a number that is fixed for a whole launch.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "kernels/common/integers.h"

namespace surefoot::kernels {

template <class T>
struct DivMod {
  T quotient;
  T remainder;
};

// Divides 32-bit values with a multiply and a shift (Granlund and Montgomery's round-up method),
// which is exact while both operands are at most kMaxNarrowOffset. Larger values take a true
// division, so one plan serves a kernel and its 64-bit twin.
class FastDivisor {
 public:
  FastDivisor() = default;

  // `divisor` is at least 1.
  explicit FastDivisor(int64_t divisor) : divisor_(divisor) {
    if (divisor > kMaxNarrowOffset) return;
    shift_ = std::bit_width(divisor_ - 1);
    const uint64_t excess = (uint64_t{1} << shift_) - divisor_;
    if (excess != 0) multiplier_ += (excess << 32) / divisor_;  // slow, and a plan has a dozen
  }

  SUREFOOT_HOST_DEVICE int64_t value() const { return static_cast<int64_t>(divisor_); }

  SUREFOOT_HOST_DEVICE uint32_t divide(uint32_t dividend) const {
#ifdef __CUDA_ARCH__
    const uint32_t high = __umulhi(dividend, multiplier_);
#else
    const uint32_t high = (uint64_t{dividend} * multiplier_) >> 32;
#endif
    return (high + dividend) >> shift_;
  }

  SUREFOOT_HOST_DEVICE uint64_t divide(uint64_t dividend) const {
    const bool is_narrow = (dividend | divisor_) <= kMaxNarrowOffset;
    return is_narrow ? divide(static_cast<uint32_t>(dividend)) : dividend / divisor_;
  }

  template <class T>
  SUREFOOT_HOST_DEVICE DivMod<T> divmod(T dividend) const {
    const T quotient = divide(dividend);
    return {quotient, dividend - quotient * static_cast<T>(divisor_)};
  }

 private:
  uint64_t divisor_ = 1;
  uint32_t multiplier_ = 1;
  uint32_t shift_ = 0;
};

// `dividend` is not negative.
template <class Index>
SUREFOOT_HOST_DEVICE Index quotient(Index dividend, const FastDivisor& divisor) {
  // A 64-bit division is a subroutine, and the divisor of most intervals is 1.
  if (sizeof(Index) == 8 && divisor.value() == 1) return dividend;
  return static_cast<Index>(divisor.divide(static_cast<std::make_unsigned_t<Index>>(dividend)));
}

// Removes the lowest digit of a mixed-radix number, and returns it.
template <class Index>
SUREFOOT_HOST_DEVICE Index take_digit(Index& number, const FastDivisor& radix) {
  const Index rest = quotient(number, radix);
  const Index digit = number - rest * Index(radix.value());
  number = rest;
  return digit;
}

}  // namespace surefoot::kernels
