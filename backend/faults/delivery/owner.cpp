#include "backend/faults/delivery/owner.h"

#include <ATen/record_function.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/graph_task.h>

#include "backend/core/key.h"
#include "backend/faults/site/observer.h"
#include "backend/faults/site/python_package.h"

namespace surefoot::backend {
namespace {

thread_local uint64_t running_task = 0;

}  // namespace

// Python's guard calls this around each resumption of a coroutine.
extern "C" SUREFOOT_API void surefoot_set_task(uint64_t task) { running_task = task; }

Owner Owner::of_this_call() {
  const auto node = torch::autograd::get_current_node();
  if (node == nullptr) return {at::RecordFunction::currentThreadId(), running_task};
  // A trial must know at once, since it goes on to give the same indices to stock.
  const bool waits_at_end =
      has_package && current_setting() != Setting::kDeferred && op_on_trial == nullptr;
  return {node->thread_id(), running_task,
          waits_at_end ? torch::autograd::get_current_graph_task_id() : kNoPass};
}

bool in_backward_pass() { return torch::autograd::get_current_node() != nullptr; }

}  // namespace surefoot::backend
