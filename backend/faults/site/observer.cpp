#include "backend/faults/site/observer.h"

#include <ATen/SequenceNumber.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/graph_task.h>

#include "backend/core/key.h"
#include "backend/core/scoped.h"
#include "backend/faults/site/python_package.h"

namespace surefoot::backend {
namespace {

thread_local Call::Route route_of_trial = Call::Route::kDeclined;
std::atomic<int64_t> strict_waits{0};

}  // namespace

std::atomic<bool> are_calls_observed{false};

void observe(const Op& op, c10::Device device, const torch::jit::Stack& arguments) {
  if (op.group == nullptr || !device.is_cuda() || op_on_trial != nullptr) return;
  c10::impl::GenericList list(c10::AnyType::get());
  for (const c10::IValue& argument : arguments) list.push_back(argument);
  const SourceLine line = user_lines().innermost;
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
  const auto trial = scoped(op_on_trial, &op);
  route_of_trial = Call::Route::kDeclined;
  call_package("surefoot::_on_call", std::move(stack));
}

bool note_finished(const Call& call, bool has_open_check) {
  if (op_on_trial == &call.op) route_of_trial = call.route();
  if (op_on_trial != nullptr) return true;
  if (!has_open_check || call.device.is_capturing()) return false;
  thread_local int last_pass = -1;
  const int pass = torch::autograd::get_current_graph_task_id();
  if (pass == -1 || std::exchange(last_pass, pass) != pass) ++strict_waits;
  return false;
}

std::string server_of_trial() {
  if (route_of_trial == Call::Route::kDeclined) return "";
  return route_of_trial == Call::Route::kStock ? "stock" : "surefoot";
}

int64_t count_strict_waits() { return strict_waits; }

}  // namespace surefoot::backend
