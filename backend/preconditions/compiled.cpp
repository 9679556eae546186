#include "backend/preconditions/compiled.h"

#include <ATen/core/symbol.h>
#include <ATen/ops/_assert_async.h>
#include <ATen/ops/binary_cross_entropy.h>

#include "backend/check/checked_call.h"
#include "kernels/faults/check_pass.h"

namespace surefoot::backend::compiled {
namespace {

Op compiled_check("surefoot::_check_compiled");

// A deferred call's record outlives the graph that named the op.
const char* interned(SchemaString op) {
  return c10::Symbol::fromQualString(std::string(view_of(op))).toQualString();
}

}  // namespace

at::Tensor check_index(const at::Tensor& index, SchemaString op, at::ScalarType dtype,
                       at::IntArrayRef sizes, int64_t dim, int64_t size, bool wraps, int64_t role,
                       std::optional<int64_t> ignored, SchemaString file, int64_t line) {
  const PinnedLine site(view_of(file), line);
  const CallDevice device(index.device());
  CallChecks checks(interned(op), device);
  IndexCheck check(dtype, sizes);
  const Negatives negatives = wraps ? Negatives::kWrap : Negatives::kReject;
  check.add(Index(index), {dim, size, negatives, static_cast<Role>(role), ignored});

  at::Tensor verdict = device.allocate({}, at::kBool);
  bool* is_good = verdict.mutable_data_ptr<bool>();
  if (const kernels::FaultSlot slot = checks.open(check); slot.flags != nullptr) {
    C10_CUDA_CHECK(check_indices(check.lists(), slot, device.limits(), device.stream(), is_good));
  } else {  // there are no entries
    device.fill_bytes(is_good, 1, 1);
  }
  compiled_check.ours.fetch_add(1, std::memory_order_relaxed);
  checks.close();
  return verdict;
}

at::Tensor check_assertion(const at::Tensor& condition, SchemaString message, SchemaString file,
                           int64_t line) {
  const PinnedLine site(view_of(file), line);
  at::_assert_async(condition, message);
  return CallDevice(condition.device()).allocate({}, at::kBool);
}

at::Tensor check_probabilities(const at::Tensor& input, const at::Tensor& target, SchemaString file,
                               int64_t line) {
  const PinnedLine site(view_of(file), line);
  return at::binary_cross_entropy(input, target, {}, at::Reduction::None);
}

}  // namespace surefoot::backend::compiled
