#include "backend/core/arguments.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/zeros.h>

#include <mutex>
#include <string>
#include <unordered_set>

#include "backend/faults/delivery/owner.h"
#include "backend/faults/site/python_package.h"

namespace surefoot::backend {
namespace {

class WarnedSites {
 public:
  bool contains(const std::string& site) {
    const std::lock_guard lock(mutex_);
    return sites_.contains(site);
  }

  void add(std::string site) {
    const std::lock_guard lock(mutex_);
    sites_.insert(std::move(site));
  }

 private:
  std::mutex mutex_;
  std::unordered_set<std::string> sites_;
};

void warn_device_mix(const char* op, c10::Device home, c10::Device origin) {
  if (in_backward_pass()) return;  // the forward pass has warned, at a line that the user can edit

  static WarnedSites warned;
  const SourceLine line = user_line();
  std::string site = c10::str(line.file(), ':', line.number, ' ', op);
  if (warned.contains(site)) return;
  warn_of_device_mix(c10::str(op, ": the indexed tensor is on ", home, " but its index is on ",
                              origin, ". The index was copied to ", home,
                              ", where the result is. Move it yourself to save a copy per call."),
                     line);
  warned.add(std::move(site));  // not before: a filter that raises must raise every time
}

// The dispatcher resolves these in a tensor argument, but not in a list of subscripts.
at::Tensor plain(const ArgumentName& name, const at::Tensor& index) {
  if (index._is_zerotensor()) return at::zeros(index.sizes(), index.options());
  require_storage(name, index);
  return index.is_neg() ? index.resolve_neg() : index;
}

Index moved_to(c10::Device home, at::Tensor index) {
  if (index.device() == home) return Index(std::move(index));
  Index moved(index.to(home));
  if (index.is_cpu()) moved.on_host = std::move(index);
  return moved;
}

}  // namespace

Indices::operator c10::List<std::optional<at::Tensor>>() const {
  c10::List<std::optional<at::Tensor>> list;
  list.reserve(size());
  for (const at::Tensor& index : *this) {
    list.push_back(index.defined() ? std::optional(index) : std::nullopt);
  }
  return list;
}

std::string ArgumentName::describe() const {
  if (name_ != nullptr) return c10::str("argument '", name_, "' of ", op_);
  const c10::OperatorHandle op =
      c10::Dispatcher::singleton().findSchemaOrThrow(op_, std::string(overload_).c_str());
  return c10::str("argument '", op.schema().arguments().at(position_).name(), "' of ", op_);
}

Index localize(const ArgumentName& name, c10::Device home, const at::Tensor& index) {
  if (!index.defined()) return {};
  if (index.device() != home) warn_device_mix(name.op(), home, index.device());
  return moved_to(home, plain(name, index));
}

Indices localize(const ArgumentName& name, c10::Device home,
                 const c10::List<std::optional<at::Tensor>>& indices) {
  Indices result;
  for (size_t i = 0; i < indices.size(); ++i) {
    const at::Tensor index = indices.get(i).value_or(at::Tensor());
    const bool is_legal = index.defined() && index.is_cpu();
    result.push_back(is_legal ? moved_to(home, plain(name, index)) : localize(name, home, index));
  }
  return result;
}

void throw_device_mismatch(const ArgumentName& name, c10::Device home, c10::Device other) {
  TORCH_CHECK(false,
              "Expected all tensors to be on the same device, but found at least two devices, ",
              home, " and ", other, "! (", name.describe(), " is on ", other,
              "; Surefoot moves indices between devices, but never data)");
}

void require_storage(const ArgumentName& name, const at::Tensor& tensor) {
  if (!tensor.has_storage() || tensor.numel() == 0) return;
  const size_t needed = at::detail::computeStorageNbytes(
      tensor.sizes(), tensor.strides(), tensor.itemsize(), tensor.storage_offset());
  const c10::Storage& storage = tensor.storage();
  const size_t held = storage.data() != nullptr ? storage.nbytes() : 0;
  TORCH_CHECK(held >= needed, name.describe(), " has shape ", tensor.sizes(), " and needs ", needed,
              " bytes, but its storage has ", held,
              ". Was the storage released, as FSDP's parameters are between their uses?");
}

}  // namespace surefoot::backend
