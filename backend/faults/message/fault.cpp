#include "backend/faults/message/fault.h"

#include <c10/util/accumulate.h>

#include <cstdlib>
#include <sstream>

#include "backend/core/compat.h"
#include "backend/faults/message/hints.h"
#include "backend/faults/message/stock_error.h"
#include "backend/faults/message/value_fault.h"
#include "backend/faults/site/python_package.h"

namespace surefoot::backend {
namespace {

using kernels::FaultReport;

std::string headline(const Bounds& bounds, int64_t value) {
  switch (bounds.role) {
    case Role::kFlatIndex:
      return c10::str("index ", value, " is out of bounds for a tensor of ", bounds.size,
                      " elements");
    case Role::kLabel:
      return c10::str("label ", value, " is out of bounds for dimension ", bounds.dim,
                      " with size ", bounds.size, " (the number of classes)");
    case Role::kSegment:
      return c10::str("segment id ", value, " is out of bounds for ", bounds.size, " segments");
    case Role::kOffset:
      return c10::str("offset ", value,
                      value < 0 || value > bounds.size ? " is out of bounds" : " is out of order",
                      " for an input of ", bounds.size, " indices");
    case Role::kMaskCount:
      return c10::str("the mask selects ", value, " elements, but the source has only ",
                      bounds.size);
    default:
      return c10::str("index ", value, " is out of bounds for dimension ", bounds.dim,
                      " with size ", bounds.size);
  }
}

std::string describe_bad_entries(const CallInfo::List& list, const FaultReport& report,
                                 c10::IntArrayRef position) {
  const Bounds& bounds = list.bounds;
  const bool one = report.count == 1;
  std::ostringstream text;
  text << report.count << " of " << c10::multiply_integers(list.sizes);
  if (bounds.role == Role::kOffset) {
    text << " offsets " << (one ? "fails" : "fail") << " to ascend from 0 to at most "
         << bounds.size;
  } else {
    text << (bounds.role == Role::kLabel ? " labels " : " indices ") << (one ? "is" : "are")
         << " outside [" << (bounds.negatives == Negatives::kWrap ? -bounds.size : 0) << ", "
         << bounds.size << ")";
  }
  text << "; " << (one ? "it" : "the first") << " is at position " << position;
  if (report.lowest != report.highest) {
    text << "; the bad values run from " << report.lowest << " to " << report.highest;
  }
  return text.str();
}

}  // namespace

std::vector<int64_t> unravel(int64_t position, c10::IntArrayRef sizes) {
  std::vector<int64_t> coordinates(sizes.size());
  for (size_t d = sizes.size(); d-- > 0;) {
    coordinates[d] = position % sizes[d];
    position /= sizes[d];
  }
  return coordinates;
}

std::string describe_call(const CallInfo& call) {
  std::ostringstream text;
  text << call.op << " on " << dtype_name(call.subject.dtype) << " "
       << c10::IntArrayRef(call.subject.sizes) << " (" << call.device;
  if (const char* rank = std::getenv("RANK")) text << ", rank " << rank;
  text << ")";
  if (const std::string site = call.site.describe(); !site.empty()) text << ", " << site;
  return text.str();
}

Fault describe(const CallInfo& call, const FaultReport& report) {
  const CallInfo::List& list = call.lists[report.list];
  if (list.wording != nullptr) return describe_bad_values(call, report);
  const Bounds& bounds = list.bounds;
  if (report.count == 0) {
    const std::string message =
        c10::str("an index was out of bounds, but changed while the op was running\n  ",
                 describe_call(call), "\n  hint: is another stream writing to the index tensor?");
    return {message, call.op, bounds.size, bounds.size, bounds.dim, {}};
  }
  Fault fault{
      "",          call.op,    report.first_value * bounds.row_elements,
      bounds.size, bounds.dim, unravel(report.first_position, call.site.given_shape(list.sizes))};
  fault.shape = call.site.given_shape(list.sizes).vec();
  fault.fingerprint = report.fingerprint;

  fault.message = headline(bounds, fault.value) + "\n  " + describe_call(call);
  if (bounds.role != Role::kMaskCount) {
    fault.message += "\n  " + describe_bad_entries(list, report, fault.position);
    if (const std::string advice = hint(call, report); !advice.empty()) {
      fault.message += "\n  hint: " + advice;
    }
  }
  const StockError stock = stock_error_of(call, bounds, fault);
  fault.is_index_error_in_stock = stock.is_index_error;
  if (fault.message.find(stock.sentence) == std::string::npos) {
    fault.message += "\n  in PyTorch's words: " + stock.sentence;
  }
  return fault;
}

void raise(const Fault& fault) {
  if (has_package) {
    const c10::Scalar value =
        fault.floating_value ? c10::Scalar(*fault.floating_value) : fault.value;
    call_package("surefoot::_make_error",
                 {fault.message, fault.is_bounds_error, fault.is_late,
                  fault.is_index_error_in_stock, fault.op, value, fault.size, fault.dim,
                  fault.position, fault.shape, static_cast<int64_t>(fault.fingerprint)});
    call_package("surefoot::_raise");
  }
  if (fault.is_late || !fault.is_bounds_error) C10_THROW_ERROR(Error, fault.message);
  C10_THROW_ERROR(IndexError, fault.message);
}

}  // namespace surefoot::backend
