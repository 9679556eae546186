// Puts a rule in front of a stock kernel. The kernel is boxed, so it needs none of the op's
// headers, and one rule serves every form of the op, its gradient and every version of its schema.
#pragma once

#include <torch/library.h>

#include <map>
#include <string>

#include "backend/check/stock_call.h"

namespace surefoot::registration {

struct BoundRule {
  backend::StockRule rule;
  backend::Op* op;
};

// By the op's name, as in "aten::poisson.out". It is filled while the library loads.
std::map<std::string, BoundRule, std::less<>>& bound_rules();

// With `stock_keys`, the kernel is at another key than BackendSelect, and stock's is found by
// those.
torch::CppFunction checking_kernel(backend::StockRule rule, std::string_view op,
                                   c10::DispatchKeySet (*stock_keys)());

// `ops` are named as in "aten::poisson.out". The dispatcher keeps the kernel of one that is not
// defined yet, such as torchvision's.
template <backend::StockRule kRule>
void bind_check(torch::Library& library, std::initializer_list<const char*> ops) {
  for (const char* op : ops) library.impl(op, checking_kernel(kRule, op, nullptr));
}

}  // namespace surefoot::registration
