// A number in both accumulator types, since most GPUs are slow to convert a double.
#pragma once

#include <type_traits>

#include "kernels/common/integers.h"

namespace surefoot::kernels {

class Real {
 public:
  Real() = default;
  explicit Real(double value) : wide_(value), narrow_(static_cast<float>(value)) {}
  Real(double wide, float narrow) : wide_(wide), narrow_(narrow) {}

  template <class Value>
  SUREFOOT_HOST_DEVICE Value as() const {
    return std::is_same_v<Value, float> ? Value(narrow_) : Value(wide_);
  }

 private:
  double wide_ = 1;
  float narrow_ = 1;
};

}  // namespace surefoot::kernels
