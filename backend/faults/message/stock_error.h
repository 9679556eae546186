// What stock's CPU kernels raise for a bad index. Tests match those words, and people search for
// them.
#pragma once

#include <string>

#include "backend/faults/message/fault.h"

namespace surefoot::backend {

struct StockError {
  std::string sentence;  // empty if stock has none
  bool is_index_error = false;
};

// On CUDA stock asserts, and so has an error only for what the shapes alone rule out.
StockError stock_error_of(const CallInfo& call, const Bounds& bounds, const Fault& fault);

}  // namespace surefoot::backend
