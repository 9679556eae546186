#include "backend/faults/site/batch_copy.h"

#include <ATen/EmptyTensor.h>

#include <cstring>

namespace surefoot::backend {
namespace {

// From its first element to its last. 0 if it is of another kind, empty, expanded or released.
int64_t bytes_to_copy(const at::Tensor& tensor) {
  const c10::DispatchKeySet below_views = tensor.key_set() & c10::after_ADInplaceOrView_keyset;
  if (below_views.highestPriorityTypeId() != c10::DispatchKey::CPU || !tensor.has_storage() ||
      !at::isIntegralType(tensor.scalar_type(), /*includeBool=*/false) || tensor.numel() == 0) {
    return 0;
  }
  const size_t bytes =
      at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize());
  const size_t end = tensor.storage_offset() * tensor.itemsize() + bytes;
  const bool is_whole = tensor.nbytes() <= bytes && end <= tensor.storage().nbytes();
  return is_whole ? static_cast<int64_t>(bytes) : 0;
}

}  // namespace

c10::List<std::optional<at::Tensor>> copy_integers(at::TensorList tensors, int64_t room_bytes) {
  c10::List<std::optional<at::Tensor>> results;
  results.reserve(tensors.size());
  for (const at::Tensor& tensor : tensors) {
    const int64_t bytes = bytes_to_copy(tensor);
    if (bytes == 0 || bytes > room_bytes) {
      results.push_back(bytes == 0 ? std::nullopt : std::optional(tensor));
      continue;
    }
    const at::Tensor copy =
        at::detail::empty_strided_cpu(tensor.sizes(), tensor.strides(), tensor.scalar_type());
    std::memcpy(copy.mutable_data_ptr(), tensor.const_data_ptr(), bytes);
    results.push_back(copy);
    room_bytes -= bytes;
  }
  return results;
}

}  // namespace surefoot::backend
