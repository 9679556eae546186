// Puts marks around the ops that are not torch's own, and lets the Python package do the same for
// autograd Functions and Triton kernels. Each such op gets a kernel of its own, so that the ops in
// `aten` pay nothing.

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/ScopeExit.h>
#include <torch/library.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <vector>

#include "backend/faults/foreign/dead_context.h"
#include "backend/faults/foreign/marks.h"
#include "registration/bind.h"

namespace surefoot::registration {
namespace {

using backend::ForeignCall;

bool sets_marks() { return backend::current_setting() == backend::Setting::kStrict; }

uint64_t begin_op(const c10::FunctionSchema& schema, const torch::jit::Stack& stack) {
  ForeignCall call;
  const auto values = torch::jit::last(stack, schema.arguments().size());
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string& name = schema.arguments()[i].name();
    if (values[i].isTensor()) call.add(name, values[i].toTensor());
    if (!values[i].isTensorList()) continue;
    for (size_t k = 0; const c10::IValue& item : values[i].toListRef()) {
      call.add(name + "[" + std::to_string(k++) + "]", item.toTensor());
    }
  }
  call.title = "op " + schema.name();
  return backend::begin_foreign_call(std::move(call));
}

void call_with_marks(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                     torch::jit::Stack* stack) {
  keys = keys & kBelowSurefoot;
  const bool is_marked = keys.has_backend(c10::BackendComponent::CUDABit) && sets_marks();
  const uint64_t number = is_marked ? begin_op(op.schema(), *stack) : 0;
  const auto end = c10::make_scope_exit([&] { backend::surefoot_end_foreign_call(number); });
  // While a compiler traces, the kernel below may be one that only the Python dispatcher knows.
  op.redispatchBoxed(keys | python_dispatcher_key(), stack);
}

bool is_foreign(const c10::OperatorName& op) {
  constexpr std::array<std::string_view, 5> kOthers{"aten", "prim", "prims", "profiler",
                                                    "surefoot"};
  const std::string_view space = std::string_view(op.name).substr(0, op.name.find("::"));
  // A collective runs on a stream of its own.
  return std::ranges::count(kOthers, space) == 0 && space.find("c10d") == space.npos;
}

bool takes_tensors(const c10::FunctionSchema& schema) {
  return std::ranges::any_of(schema.arguments(), [](const c10::Argument& argument) {
    return argument.type()->str().find("Tensor") != std::string::npos;
  });
}

// The dispatcher calls a listener under its lock, so the kernels must be registered later.
class NewOps final : public c10::OpRegistrationListener {
 public:
  void onOperatorRegistered(const c10::OperatorHandle& op) override {
    if (!is_foreign(op.operator_name())) return;
    const std::lock_guard lock(mutex_);
    names_.push_back(op.operator_name());
  }

  void onOperatorDeregistered(const c10::OperatorHandle& /*op*/) override {}

  std::vector<c10::OperatorName> take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(names_, {});
  }

 private:
  std::mutex mutex_;
  std::vector<c10::OperatorName> names_;
};

// Neither the listener nor the kernels are ever taken out.
void mark_new_ops() {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  static NewOps* const new_ops = new NewOps;
  static auto* const handles = new std::vector<c10::RegistrationHandleRAII>;
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  if (handles->empty()) {
    handles->push_back(dispatcher.addRegistrationListener(std::unique_ptr<NewOps>(new_ops)));
  }
  for (const c10::OperatorName& name : new_ops->take()) {
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    if (!op || op->hasKernelForDispatchKey(c10::DispatchKey::BackendSelect) ||
        !takes_tensors(op->schema())) {
      continue;
    }
    handles->push_back(
        dispatcher.registerImpl(name, c10::DispatchKey::BackendSelect,
                                c10::KernelFunction::makeFromBoxedFunction<call_with_marks>(),
                                std::nullopt, nullptr, "Surefoot's marks"));
  }
}

// `names` has one for each tensor, with commas between.
int64_t begin_python_call(int64_t kind, SchemaString title, SchemaString names,
                          at::TensorList tensors) {
  ForeignCall call{static_cast<ForeignCall::Kind>(kind), std::string(view_of(title))};
  std::string_view rest = view_of(names);
  for (const at::Tensor& tensor : tensors) {
    const size_t end = std::min(rest.find(','), rest.size());
    call.add(rest.substr(0, end), tensor);
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return static_cast<int64_t>(backend::begin_foreign_call(std::move(call)));
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(surefoot, m) {
  m.def("_mark_new_ops() -> ()", &mark_new_ops);
  m.def("_begin_foreign_call(int kind, str title, str names, Tensor[] tensors) -> int",
        &begin_python_call);
  m.def("_report_dead_context() -> bool", [] { return backend::report_dead_context(); });
}

}  // namespace surefoot::registration
