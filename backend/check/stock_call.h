// A call of an op that keeps stock's kernel, as the rule in front of it sees it.
#pragma once

#include <ATen/core/function_schema.h>

#include "backend/check/checked_copy.h"

namespace surefoot::backend {

// Its arguments go by their names in the schema. Stock gets whatever the rule leaves in them.
class StockCall : public CheckedCall {
 public:
  // `written` are the arguments that the op writes to. The subject is the first argument.
  StockCall(Op& op, const c10::FunctionSchema& schema, std::span<c10::IValue> arguments,
            std::span<const Tensor* const> written);

  bool has(std::string_view name) const { return position_of(name) < arguments_.size(); }
  c10::IValue& operator[](std::string_view name);

  // Undefined for an optional one that was left out.
  Tensor& tensor(std::string_view name);

  // A tensor that follows the device mix rule.
  Index index(std::string_view name);

  // If the rule sets these, it has computed the functional form's results by other stock ops.
  std::vector<Tensor> results;

  // Stock's kernel writes to an `out=` as though it were contiguous, so it gets one that is.
  bool ignores_out_strides = false;

 private:
  size_t position_of(std::string_view name) const;

  const c10::FunctionSchema& schema_;
  std::span<c10::IValue> arguments_;
  Tensor none_;
};

using StockRule = void (*)(StockCall&);

}  // namespace surefoot::backend
