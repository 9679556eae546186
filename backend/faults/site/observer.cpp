#include "backend/faults/site/observer.h"

#include <ATen/SequenceNumber.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/function.h>

#include "backend/core/call.h"
#include "backend/core/key.h"

namespace surefoot::backend {
namespace {

thread_local const Op* op_on_trial = nullptr;
thread_local Call::Route route_of_trial = Call::Route::kDeclined;
std::atomic<int64_t> strict_waits{0};

}  // namespace

std::atomic<bool> are_calls_observed{false};

void observe(const Op& op, c10::Device device, const torch::jit::Stack& arguments) {
  if (op.group == nullptr || !device.is_cuda() || op_on_trial != nullptr) return;
  c10::impl::GenericList list(c10::AnyType::get());
  for (const c10::IValue& argument : arguments) list.push_back(argument);
  const SourceLine line = user_line();
  const auto node = torch::autograd::get_current_node();
  const OpGroup* differentiated = differentiated_group();
  const OpGroup& group = differentiated != nullptr ? *differentiated : *op.group;
  // Autograd makes a call's node just before the call.
  const uint64_t node_number = node ? node->sequence_nr() : at::sequence_number::peek() - 1;

  const c10::cuda::CUDAGuard current(device);
  torch::jit::Stack stack{op.name,
                          std::string(op.overload),
                          group.name,
                          group.family,
                          list,
                          std::string(line.file()),
                          line.number,
                          node ? node->name() : "",
                          static_cast<int64_t>(node_number),
                          is_capturing(c10::cuda::getCurrentCUDAStream())};

  // A trial allocates and waits, which must not break another thread's capture.
  const c10::cuda::CUDAStreamCaptureModeGuard relaxed(cudaStreamCaptureModeRelaxed);
  const c10::impl::ForceDispatchKeyGuard plain(
      c10::default_included_set.add(kDeferredKey),
      c10::default_excluded_set | c10::autograd_dispatch_keyset_with_ADInplaceOrView);
  op_on_trial = &op;
  route_of_trial = Call::Route::kDeclined;
  const auto end = c10::make_scope_exit([] { op_on_trial = nullptr; });
  static const auto callback =
      c10::Dispatcher::singleton().findSchemaOrThrow("surefoot::_on_call", "");
  callback.redispatchBoxed({}, &stack);
}

bool note_finished(const Op& op, const Call& call) {
  if (op_on_trial == &op) route_of_trial = call.route();
  if (op_on_trial != nullptr) return true;
  if (call.checks.slot().flags != nullptr && !is_capturing(call.device.stream())) ++strict_waits;
  return false;
}

std::string server_of_trial() {
  if (route_of_trial == Call::Route::kDeclined) return "";
  return route_of_trial == Call::Route::kStock ? "stock" : "surefoot";
}

int64_t count_strict_waits() { return strict_waits; }

}  // namespace surefoot::backend
