#include "backend/preconditions/index_alone.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/symbol.h>
#include <ATen/ops/_assert_async.h>
#include <ATen/ops/binary_cross_entropy.h>

#include <algorithm>

#include "backend/check/checked_copy.h"
#include "backend/check/device_mix.h"
#include "backend/check/gates.h"

namespace surefoot::backend {
namespace {

Op check_index_op("surefoot::check_index");
Op compiled_check_op("surefoot::_check_compiled");

Index admitted(const Op& op, const Tensor& index) {
  return localize({op.name, "index"}, index.device(), index);
}

auto pinned(SchemaString file, int64_t line) {
  SourceLine site;
  site.path.assign(file.begin(), file.end());
  site.number = static_cast<int>(line);
  return scoped(pinned_line, site);
}

// Interned, since a deferred call's record outlives the graph that named the op.
const char* lasting(SchemaString op) {
  return c10::Symbol::fromQualString(std::string(view_of(op))).toQualString();
}

Bounds bounds_of(int64_t dim, int64_t size, bool wraps, int64_t role,
                 std::optional<int64_t> ignored) {
  return {dim, size, wraps ? Negatives::kWrap : Negatives::kReject, static_cast<Role>(role),
          ignored};
}

}  // namespace

Tensor check_for_stock(Op& op, Subject subject, const Tensor& index, const Bounds& bounds) {
  CheckedCall call(op, Form::kFunctional, index.device());
  call.subject = std::move(subject);
  Index safe = admitted(op, index);
  safe.argument = &safe;
  check(call, safe, bounds);
  call.leave_to_stock();
  call.finish();
  return safe;
}

void check_before_decomposition(Op& op, const Subject& subject, const Tensor& index,
                                const Bounds& bounds) {
  CheckedCall call(op, Form::kFunctional, index.device());
  IndexCheck check(subject);
  check.add(admitted(op, index), bounds);
  run_check_pass(call, check);
  call.decline();
  call.finish();
}

Tensor check_index(const Tensor& index, int64_t size) {
  TORCH_CHECK_TYPE(is_integer_index(index), "check_index takes int32 or int64 indices, not ",
                   index.scalar_type());
  TORCH_CHECK_VALUE(size >= 0, "check_index takes a size of 0 or more, not ", size);
  CheckedCall call(check_index_op, Form::kFunctional, index.device());
  call.subject = Subject::of(index);
  Tensor safe = checked_copy_of(call, admitted(check_index_op, index), {.size = size});
  call.finish();
  return safe;
}

namespace compiled {

Tensor check_index(const Tensor& index, SchemaString op, at::ScalarType dtype,
                   at::IntArrayRef sizes, int64_t dim, int64_t size, bool wraps, int64_t role,
                   std::optional<int64_t> ignored, SchemaString file, int64_t line) {
  const auto site = pinned(file, line);
  CheckedCall call(compiled_check_op, Form::kFunctional, index.device());
  call.rename(lasting(op));
  IndexCheck check(Subject{dtype, c10::DimVector(sizes)});
  check.add(Index(index), bounds_of(dim, size, wraps, role, ignored));

  Tensor verdict = call.device.allocate({}, at::kBool);
  bool* is_good = verdict.mutable_data_ptr<bool>();
  const bool has_entries = run_check_pass(call, check, is_good).flags != nullptr;
  if (!has_entries) call.device.fill_bytes(is_good, 1, 1);
  call.finish();
  return verdict;
}

Tensor checked_copy(const Tensor& index, SchemaString op, at::ScalarType dtype,
                    at::IntArrayRef sizes, int64_t dim, int64_t size, bool wraps, int64_t role,
                    std::optional<int64_t> ignored, SchemaString file, int64_t line) {
  const auto site = pinned(file, line);
  CheckedCall call(compiled_check_op, Form::kFunctional, index.device());
  call.rename(lasting(op));
  call.subject = {dtype, c10::DimVector(sizes)};
  Tensor safe = checked_copy_of(call, admitted(compiled_check_op, index),
                                bounds_of(dim, size, wraps, role, ignored));
  call.finish();
  return safe;
}

Tensor checked_argument(StockRule rule, Op& op, const Tensor& argument, std::string_view name,
                        const Tensor& first, std::string_view size_name,
                        std::optional<int64_t> size, SchemaString file, int64_t line) {
  const auto site = pinned(file, line);
  const c10::OperatorHandle handle =
      c10::Dispatcher::singleton().findSchemaOrThrow(op.name, std::string(op.overload).c_str());
  const c10::FunctionSchema& schema = handle.schema();
  std::vector<c10::IValue> arguments(schema.arguments().size());
  arguments[0] = first;
  StockCall call(op, schema, arguments, {});
  const auto& parameter = *std::ranges::find(schema.arguments(), name, &c10::Argument::name);
  const bool is_list = parameter.type()->kind() == c10::TypeKind::ListType;
  call[name] = is_list ? c10::IValue(std::vector{argument}) : argument;
  if (call.has(size_name)) call[size_name] = size;
  rule(call);
  call.finish();
  const Tensor safe = is_list ? call[name].toTensorVector()[0] : call.tensor(name);
  return safe.is_same(argument) ? safe.clone(at::MemoryFormat::Contiguous) : safe.contiguous();
}

Tensor check_assertion(const Tensor& condition, SchemaString message, SchemaString file,
                       int64_t line) {
  const auto site = pinned(file, line);
  at::_assert_async(condition, message);
  return CallDevice(condition.device()).allocate({}, at::kBool);
}

Tensor check_probabilities(const Tensor& input, const Tensor& target, SchemaString file,
                           int64_t line) {
  const auto site = pinned(file, line);
  return at::binary_cross_entropy(input, target, {}, at::Reduction::None);
}

}  // namespace compiled
}  // namespace surefoot::backend
