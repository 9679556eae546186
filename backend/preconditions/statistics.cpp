#include <ATen/ops/aminmax.h>
#include <ATen/ops/mode.h>
#include <ATen/ops/where.h>

#include <cmath>
#include <limits>

#include "backend/preconditions/rules.h"

namespace surefoot::backend::rules {
namespace {

constexpr Wording kBinWords{
    "values must be so near to the histogram's min that the distance, times the {size} bins, does "
    "not overflow"};

// Stock finds a value's bin as (value - min) * bins / (max - min), in `T`, and trusts the result.
template <class T>
void check_bins(StockCall& call, Tensor& self, int64_t bins) {
  T lowest = call["min"].toScalar().to<T>();
  T highest = call["max"].toScalar().to<T>();
  if (lowest == highest) {  // stock would wait for the same two numbers, and now need not
    const auto [least, most] = at::aminmax(self);
    lowest = least.item<T>();
    highest = most.item<T>();
    if (lowest < highest)
      std::tie(call["min"], call["max"]) = std::pair(at::Scalar(lowest), at::Scalar(highest));
  }
  using Limits = std::numeric_limits<T>;
  const long double largest = Limits::max() * (1.0L - 4 * Limits::epsilon());  // room for rounding
  const long double range = static_cast<long double>(highest) - lowest;
  if (!std::isfinite(range) || range * bins <= largest) return;

  const auto limit =
      static_cast<T>(lowest + (Limits::is_integer ? std::floor(largest / bins) : largest / bins));
  plans::ElementRule test;
  if constexpr (Limits::is_integer) {
    const bool is_wide = self.scalar_type() == at::kLong;
    TORCH_CHECK(range <= largest && (is_wide || limit >= INT32_MAX), call.name(),
                ": the range from ", lowest, " to ", highest, ", times the ", bins,
                " bins, overflows int64");
    if (!is_wide) return;
    test.integers = {Limits::lowest(), limit, lowest};
  } else {
    test.reals = {-plans::kInfinity, limit, lowest};
  }
  const Tensor is_counted = self.le(highest);
  Tensor counted = at::where(is_counted, self, lowest);
  check(call, counted, ElementRule{&kBinWords, test, bins});
  self = at::where(is_counted, counted, self);
}

}  // namespace

// Nothing is launched for a range that cannot overflow.
void histc(StockCall& call) {
  Tensor& self = call.tensor("self");
  const int64_t bins = call["bins"].toInt();
  if (call.device.is_cpu() || self.numel() == 0 || bins <= 0 || !dtype_of(self.scalar_type()))
    return;
  if (self.scalar_type() == at::kDouble) return check_bins<double>(call, self, bins);
  self.is_floating_point() ? check_bins<float>(call, self, bins)
                           : check_bins<int64_t>(call, self, bins);
}

// For a long row stock sorts, waits, and looks for its mode by `==`, which finds no NaN. Each NaN
// counts once, so none is the mode if those of either sign sort last and the row has a number.
void mode(StockCall& call) {
  constexpr int64_t kLongestFusedRow = 2048;
  const Tensor& self = call.tensor("self");
  const int64_t dim = call["dim"].toInt();
  const bool outs_fit =
      call.outputs.form() == Form::kFunctional ||
      (call.outputs[0].dtype() == self.dtype() && call.outputs[1].scalar_type() == at::kLong);
  if (call.device.is_cpu() || !floating_dtype_of(self) || self.numel() <= kLongestFusedRow ||
      self.size(dim) <= kLongestFusedRow || !outs_fit) {
    return;
  }
  const Tensor is_nan = self.isnan();
  if (!is_nan.any().item<bool>()) return;
  // Only float and double are sorted by their bits, in which a NaN has a place.
  const Tensor wide = self.to(c10::promoteTypes(self.scalar_type(), at::kFloat));
  const Tensor sortable = wide.masked_fill(is_nan, NAN).masked_fill_(is_nan.all(dim, true), 0);
  const Tensor indices = std::get<1>(at::mode(sortable, dim, true));
  call.results = {self.gather(dim, indices), indices};
  for (Tensor& result : call.results) {
    if (!call["keepdim"].toBool()) result = result.squeeze(dim).clone();
  }
}

}  // namespace surefoot::backend::rules
