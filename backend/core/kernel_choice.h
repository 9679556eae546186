// Which ops the user has given back to stock's kernels, with SUREFOOT_STOCK.
#pragma once

#include <atomic>
#include <cstdint>
#include <string_view>

namespace surefoot::backend {

// What a user can name: an op with all of its forms, and the ops that only its gradient calls.
struct OpGroup {
  const char* name;    // "embedding"
  const char* family;  // "indexing"

  // Null for an op that has no kernel of ours, or none of stock's.
  static const OpGroup* of(std::string_view op);
};

// Replaces the choice. `names` are families, ops or "all", with commas between. An unknown one
// throws, and changes nothing.
void choose_stock(std::string_view names);
void choose_stock_from_environment();

extern std::atomic<uint64_t> groups_on_stock;  // a bit for each

// The op whose gradient this thread is computing, if any.
const OpGroup* differentiated_group();

// Whether the choice covers a call of `group` that is made now. It does if the call is a part of a
// chosen op's gradient.
bool is_on_stock(const OpGroup& group, bool is_capturing);

}  // namespace surefoot::backend
