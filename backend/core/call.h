// One call of one op, as its body sees it.
#pragma once

#include "backend/core/arguments.h"
#include "backend/core/call_outputs.h"
#include "backend/core/op.h"

namespace surefoot::backend {

class Call {
 public:
  // Who computes the result. Unless the body says otherwise, it has.
  enum class Route : uint8_t { kSurefoot, kStock, kDeclined };

  Call(Op& op, Form form, c10::Device home, std::span<const Tensor* const> given = {})
      : op(op), device(home), outputs(device, form, given) {}

  // For messages.
  const char* name() const { return name_; }
  void rename(const char* name) { name_ = name; }

  Route route() const { return route_; }

  // Whether the user wants stock's kernel for this call. The body must still check its indices.
  bool prefers_stock() const {
    return groups_on_stock.load(std::memory_order_relaxed) != 0 && !device.is_cpu() &&
           op.group != nullptr && is_on_stock(*op.group, device.is_capturing());
  }

  // Stock computes the result once the body returns. On CUDA that counts as "stock" in stats().
  void leave_to_stock() { route_ = Route::kStock; }

  // The same for a call that is not Surefoot's business, or that stock decomposes into ops which
  // are. It counts as nothing, and those ops come back to Surefoot.
  void decline() { route_ = Route::kDeclined; }

  Op& op;
  CallDevice device;
  CallOutputs outputs;

 private:
  const char* name_ = op.name;
  Route route_ = Route::kSurefoot;
};

}  // namespace surefoot::backend
