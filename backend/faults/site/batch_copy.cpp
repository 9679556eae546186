#include "backend/faults/site/batch_copy.h"

#include <ATen/Dispatch.h>
#include <ATen/EmptyTensor.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/core/tensors.h"
#include "kernels/faults/fingerprint.h"

namespace surefoot::backend {
namespace {

constexpr int64_t kWidestRow = 16;  // of a table of floats that has a column of classes

// Calls `visit` with the first `count` entries in row-major order, or with all.
template <class Visit>
void visit_entries(const at::Tensor& tensor, int64_t count, Visit visit) {
  const bool is_contiguous = tensor.is_contiguous();
  AT_DISPATCH_ALL_TYPES_AND3(
      at::kUInt16, at::kUInt32, at::kUInt64, tensor.scalar_type(), "visit_entries", [&] {
        const auto* data = tensor.const_data_ptr<scalar_t>();
        for (int64_t i = 0, end = std::min(count, tensor.numel()); i < end; ++i) {
          int64_t offset = is_contiguous ? i : 0;
          for (int64_t d = tensor.dim(), rest = i; !is_contiguous && d-- > 0;
               rest /= tensor.size(d)) {
            offset += rest % tensor.size(d) * tensor.stride(d);
          }
          visit(data[offset]);
        }
      });
}

// From its first element to its last. 0 if it is of another kind, empty, expanded or released.
int64_t bytes_to_copy(const at::Tensor& tensor) {
  if (!is_plain(tensor, c10::DispatchKey::CPU) || tensor.numel() == 0) return 0;
  const at::ScalarType type = tensor.scalar_type();
  if (!at::isIntegralType(type, /*includeBool=*/false) && type != at::kFloat &&
      type != at::kDouble) {
    return 0;
  }
  const size_t bytes =
      at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize());
  const size_t end = tensor.storage_offset() * tensor.itemsize() + bytes;
  if (tensor.nbytes() > bytes || end > tensor.storage().nbytes()) return 0;
  bool may_be_labels = !tensor.is_floating_point();
  if (!may_be_labels) {
    visit_entries(tensor, kWidestRow, [&](auto x) { may_be_labels |= std::trunc(x) == x; });
  }
  return may_be_labels ? static_cast<int64_t>(bytes) : 0;
}

// As `.long()` does on x86-64, where C++ leaves it undefined.
template <class T>
int64_t truncated(T value) {
  if constexpr (std::is_floating_point_v<T>) {
    if (!(std::abs(value) < 0x1p63)) return INT64_MIN;
  }
  return static_cast<int64_t>(value);
}

}  // namespace

c10::List<std::optional<at::Tensor>> copy_labels(at::TensorList tensors, int64_t room_bytes) {
  c10::List<std::optional<at::Tensor>> results;
  results.resize(tensors.size());
  for (const bool floats : {false, true}) {
    for (size_t i = 0; i < tensors.size(); ++i) {
      const at::Tensor& tensor = tensors[i];
      const int64_t bytes = tensor.is_floating_point() == floats ? bytes_to_copy(tensor) : 0;
      if (bytes > room_bytes) results.set(i, tensor);
      if (bytes == 0 || bytes > room_bytes) continue;
      const at::Tensor copy =
          at::detail::empty_strided_cpu(tensor.sizes(), tensor.strides(), tensor.scalar_type());
      std::memcpy(copy.mutable_data_ptr(), tensor.const_data_ptr(), bytes);
      results.set(i, copy);
      room_bytes -= bytes;
    }
  }
  return results;
}

std::vector<int64_t> digest_labels(at::TensorList tensors, int64_t most_entries,
                                   int64_t room_entries) {
  std::vector<int64_t> digests;
  for (const at::Tensor& tensor : tensors) {
    int64_t count = 0;
    uint64_t fingerprint = 0;
    if (bytes_to_copy(tensor) != 0 && tensor.numel() <= std::min(most_entries, room_entries)) {
      room_entries -= count = tensor.numel();
      visit_entries(tensor, count,
                    [&](auto x) { fingerprint += kernels::fingerprint_of(truncated(x)); });
    }
    digests.insert(digests.end(), {count, static_cast<int64_t>(fingerprint)});
  }
  return digests;
}

}  // namespace surefoot::backend
