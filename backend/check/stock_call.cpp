#include "backend/check/stock_call.h"

#include <algorithm>

#include "backend/check/device_mix.h"

namespace surefoot::backend {
namespace {

Form form_of(const c10::FunctionSchema& schema) {
  if (schema.arguments().back().is_out()) return Form::kOut;
  return schema.is_mutable() ? Form::kInPlace : Form::kFunctional;
}

}  // namespace

StockCall::StockCall(Op& op, const c10::FunctionSchema& schema, std::span<c10::IValue> arguments,
                     std::span<const Tensor* const> written)
    : CheckedCall(op, form_of(schema),
                  (written.empty() ? arguments[0].toTensor() : *written[0]).device(), written),
      schema_(schema),
      arguments_(arguments) {
  subject = Subject::of(arguments[0].toTensor());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i].isTensor()) require_storage({op, i}, arguments[i].toTensor());
    if (!arguments[i].isTensorList()) continue;
    for (const c10::IValue& each : arguments[i].toListRef())
      require_storage({op, i}, each.toTensor());
  }
  leave_to_stock();
}

size_t StockCall::position_of(std::string_view name) const {
  const std::vector<c10::Argument>& all = schema_.arguments();
  return std::ranges::find(all, name, &c10::Argument::name) - all.begin();
}

c10::IValue& StockCall::operator[](std::string_view name) {
  TORCH_INTERNAL_ASSERT(has(name), op.name, " has no argument ", name);
  return arguments_[position_of(name)];
}

Tensor& StockCall::tensor(std::string_view name) {
  c10::IValue& argument = (*this)[name];
  return argument.isNone() ? none_ : argument.toTensor();
}

Index StockCall::index(std::string_view name) {
  Index moved = localize({op, position_of(name)}, device.id(), tensor(name));
  moved.argument = &(tensor(name) = moved);
  return moved;
}

}  // namespace surefoot::backend
