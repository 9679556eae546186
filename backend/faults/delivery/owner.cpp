#include "backend/faults/delivery/owner.h"

#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>
#include <c10/core/AutogradState.h>
#include <torch/csrc/autograd/function.h>

#include "surefoot/surefoot.h"

namespace surefoot::backend {
namespace {

thread_local uint64_t running_task = 0;

// The forward of a custom Function runs with both of autograd's modes off, after its node is made.
bool in_custom_function() {
  const c10::AutogradState& state = c10::AutogradState::get_tls_state();
  return !state.get_fw_grad_mode() && !state.get_inference_mode();
}

}  // namespace

// Python's guard calls this around each resumption of a coroutine.
extern "C" SUREFOOT_API void surefoot_set_task(uint64_t task) { running_task = task; }

Owner Owner::of_this_call() {
  const auto node = torch::autograd::get_current_node();
  return {node != nullptr ? node->thread_id() : at::RecordFunction::currentThreadId(),
          running_task};
}

Origin Origin::of_this_call(bool is_recorded) {
  if (in_backward_pass()) return {Owner::of_this_call(), std::nullopt};
  const uint64_t next_node = at::sequence_number::peek();
  const bool has_node = next_node != 0 && (is_recorded || in_custom_function());
  return {Owner::of_this_call(), next_node - (has_node ? 1 : 0)};
}

bool in_backward_pass() { return torch::autograd::get_current_node() != nullptr; }

}  // namespace surefoot::backend
