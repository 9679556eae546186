#include "backend/core/arguments.h"

#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

namespace surefoot::backend {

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
