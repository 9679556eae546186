#include "backend/faults/message/value_fault.h"

#include <c10/util/StringUtil.h>
#include <c10/util/accumulate.h>

#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>

namespace surefoot::backend {
namespace {

// The fewest digits that tell it from its neighbours, so that 1.0000001 does not read as 1.
std::string digits_of(double value) {
  if (std::isnan(value)) return "nan";
  const bool is_float =
      std::abs(value) <= std::numeric_limits<float>::max() && static_cast<float>(value) == value;
  std::array<char, 32> text{};
  const auto written = is_float ? std::to_chars(text.begin(), text.end(), static_cast<float>(value))
                                : std::to_chars(text.begin(), text.end(), value);
  return {text.begin(), written.ptr};
}

std::string headline_of(const CallInfo::List& list, int64_t count, const Fault& fault) {
  const Wording& wording = *list.wording;
  const std::string value =
      fault.floating_value ? digits_of(*fault.floating_value) : std::to_string(fault.value);
  const c10::IntArrayRef position(fault.position);
  std::string text;
  if (list.is_sums) {
    const bool is_zero = fault.floating_value == 0.0 && wording.zero_sum != nullptr;
    text = is_zero ? wording.zero_sum : wording.bad_sum;
    const std::string row =
        position.size() > 1 ? c10::str(position) : c10::str(position.empty() ? 0 : position[0]);
    c10::ReplaceAll(text, "{row}", row);
    c10::ReplaceAll(text, "{sum}", value);
  } else {
    text = c10::str(wording.rule, ", but ", count, " of ", c10::multiply_integers(list.sizes),
                    count == 1 ? " is not; it is " : " are not; the first is ", value,
                    ", at position ", position);
  }
  c10::ReplaceAll(text, "{size}", std::to_string(list.bounds.size));
  return text;
}

}  // namespace

Fault describe_bad_values(const CallInfo& call, const kernels::FaultReport& report) {
  const CallInfo::List& list = call.lists[report.list];
  Fault fault{.op = call.op,
              .value = 0,
              .size = list.bounds.size,
              .dim = list.bounds.dim,
              .is_bounds_error = list.wording->is_bounds_error};
  if (report.count == 0) {
    fault.message = c10::str("a value was bad, but changed while the op was running\n  ",
                             describe_call(call), "\n  hint: is another stream writing to it?");
    return fault;
  }
  fault.position = unravel(report.first_position, list.sizes);
  fault.shape.assign(list.sizes.begin(), list.sizes.end());
  fault.fingerprint = report.fingerprint;
  if (list.is_floating) {
    fault.floating_value = std::bit_cast<double>(report.first_value);
  } else {
    fault.value = report.first_value;
  }
  fault.message = call.assertion.empty() ? headline_of(list, report.count, fault) : call.assertion;
  fault.message += "\n  " + describe_call(call);
  return fault;
}

}  // namespace surefoot::backend
