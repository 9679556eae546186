#include "backend/stacking/mismatch.h"

#include <ATen/core/op_registration/adaption.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "backend/core/compat.h"

namespace surefoot::backend {
namespace {

constexpr size_t kMaxListed = 8;

struct Group {
  std::string value;
  int64_t first;
  int64_t count = 0;
};

std::string value_of(const Tensor& tensor, Trait trait) {
  if (trait == Trait::kShape) return c10::str(tensor.sym_sizes());
  if (trait == Trait::kDevice) return tensor.device().str();
  return dtype_name(tensor.scalar_type());
}

// In order of first appearance.
std::vector<Group> group_by(const at::ITensorListRef& tensors, Trait trait) {
  std::vector<Group> groups;
  std::unordered_map<std::string, size_t> positions;
  int64_t input = 0;
  for (const Tensor& tensor : tensors) {
    const auto [found, is_new] = positions.emplace(value_of(tensor, trait), groups.size());
    if (is_new) groups.push_back({found->first, input});
    ++groups[found->second].count;
    ++input;
  }
  return groups;
}

std::string counted(size_t count, const char* noun) {
  return c10::str(count, " ", noun, count == 1 ? "" : "s");
}

void require_cast(at::ScalarType from, at::ScalarType to) {
  if (c10::canCast(from, to)) return;
  throw CatCastError(
      {__func__, __FILE__, __LINE__},
      c10::str("torch.cat(): input types can't be cast to the desired output type ", to));
}

}  // namespace

void list_inputs(c10::Error& error, const char* op, const at::ITensorListRef& tensors,
                 Trait trait) {
  const std::vector<Group> groups = group_by(tensors, trait);
  if (groups.size() < 2) return;
  const char* noun = trait == Trait::kShape    ? "shape"
                     : trait == Trait::kDevice ? "device"
                                               : "dtype";
  error.add_context(c10::str(op, " got ", counted(tensors.size(), "input"), " with ",
                             counted(groups.size(), noun), ":"));
  size_t unlisted = tensors.size();
  for (size_t i = 0; i < std::min(groups.size(), kMaxListed); ++i) {
    const auto& [value, first, count] = groups[i];
    error.add_context(c10::str("  ", value, ": ", counted(count, "input"),
                               count == 1 ? ", at position " : ", the first at position ", first));
    unlisted -= count;
  }
  if (unlisted != 0) {
    error.add_context(c10::str("  other ", noun, "s: ", counted(unlisted, "input")));
  }
}

void require_one_device(const Call& call, const at::ITensorListRef& tensors) {
  const char* method =
      call.outputs.form() == Form::kOut ? "wrapper_CUDA_cat_out_out" : "wrapper_CUDA_cat";
  explained(call.name(), tensors, Trait::kDevice, [&] {
    std::optional<c10::Device> device;
    c10::impl::check_and_update_common_device(device, tensors, method, "tensors");
  });
}

at::ScalarType common_dtype(const Call& call, const at::ITensorListRef& tensors) {
  return explained(call.name(), tensors, Trait::kDtype, [&] {
    at::ScalarType dtype = tensors.front().scalar_type();
    for (const Tensor& tensor : tensors) {
      if (tensor.scalar_type() != dtype) dtype = c10::promoteTypes(dtype, tensor.scalar_type());
    }
    if (call.outputs.form() == Form::kOut) require_cast(dtype, call.outputs[0].scalar_type());
    return dtype;
  });
}

}  // namespace surefoot::backend
