#include "registration/bind_check.h"

#include <ATen/native/Resize.h>

#include "registration/plain_tensors.h"

namespace surefoot::registration {
namespace {

class CheckingKernel final : public c10::OperatorKernel {
 public:
  CheckingKernel(backend::StockRule rule, backend::Op& op, c10::DispatchKeySet (*stock_keys)())
      : rule_(rule), op_(op), stock_keys_(stock_keys) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) {
    const c10::FunctionSchema& schema = op.schema();
    const std::span arguments = std::span(*stack).last(schema.arguments().size());
    const auto is_foreign = [](const c10::IValue& each) {
      return is_tensor(each) && (!is_plain(each.toTensor()) || backend::has_names(each.toTensor()));
    };
    keys = stock_keys_ != nullptr ? stock_keys_() : keys & kBelowSurefoot;
    if (!is_on() || !is_tensor(arguments[0]) || std::ranges::any_of(arguments, is_foreign)) {
      return op.redispatchBoxed(keys, stack);
    }

    c10::SmallVector<const at::Tensor*, 4> written;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (schema.arguments()[i].alias_info() != nullptr)
        written.push_back(&arguments[i].toTensor());
    }
    backend::StockCall call(op_, schema, arguments, written);
    {
      const Unseen unseen;
      const auto scope = backend::scoped(backend::is_inside_stock, true);
      rule_(call);
    }
    for (size_t i = 0; i < arguments.size() && stock_keys_ == nullptr; ++i) {
      if (is_tensor(arguments[i]))
        backend::require_device({op_, i}, call.device.id(), arguments[i].toTensor());
      keys = key_of(call.device.id());
    }
    call.hand_over([&] {
      size_t on_stack = arguments.size();
      if (call.ignores_out_strides && call.outputs.form() == backend::Form::kOut) {
        for (c10::IValue& out : arguments.last(written.size())) {
          out = call.results.emplace_back(out.toTensor().contiguous());
        }
        op.redispatchBoxed(keys, stack);
        on_stack = written.size();
      }
      call.results.empty() ? op.redispatchBoxed(keys, stack) : give_results(call, on_stack, *stack);
      return at::Tensor();
    });
  }

 private:
  static bool is_tensor(const c10::IValue& each) {
    return each.isTensor() && each.toTensor().defined();
  }

  static void give_results(const backend::StockCall& call, size_t on_stack,
                           torch::jit::Stack& stack) {
    torch::jit::drop(stack, on_stack);
    for (int i = 0; i < std::ssize(call.results); ++i) {
      const at::Tensor& out = call.outputs[i];
      if (out.defined()) at::native::resize_output(out, call.results[i].sizes());
      stack.emplace_back(out.defined() ? out.copy_(call.results[i]) : call.results[i]);
    }
  }

  backend::StockRule rule_;
  backend::Op& op_;
  c10::DispatchKeySet (*stock_keys_)();
};

}  // namespace

std::map<std::string, BoundRule, std::less<>>& bound_rules() {
  static std::map<std::string, BoundRule, std::less<>> rules;
  return rules;
}

torch::CppFunction checking_kernel(backend::StockRule rule, std::string_view op,
                                   c10::DispatchKeySet (*stock_keys)()) {
  // An Op is never destroyed, and holds only views of its names.
  const size_t dot = op.find('.');
  const auto* name = new std::string(op.substr(0, dot));
  auto* counted = new backend::Op(name->c_str(), dot != op.npos ? op.substr(dot + 1) : "");
  bound_rules().try_emplace(std::string(op), BoundRule{rule, counted});
  return torch::CppFunction::makeFromBoxedFunctor(
      std::make_unique<CheckingKernel>(rule, *counted, stock_keys));
}

}  // namespace surefoot::registration
