// Parameter types by which an op's body tells `bind` how to treat an argument's device. Every other
// tensor argument must be on the call's device, which is that of the first of them.
#pragma once

#include <ATen/core/List.h>
#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include <optional>

namespace surefoot::backend {

// An index or a mask, which has been moved to the call's device if it was elsewhere.
struct Index : at::Tensor {
  Index() = default;
  explicit Index(at::Tensor tensor) : at::Tensor(std::move(tensor)) {}

  at::Tensor on_host;  // the original, if it came from the CPU: it is checked there, with no wait
};

// The subscripts of x[...], one for each dimension or mask. An undefined one stands for `:`.
struct Indices : c10::SmallVector<Index, 4> {
  operator c10::List<std::optional<at::Tensor>>() const;
};

// A value to write, which may be on any device if it has one element.
struct Value : at::Tensor {
  explicit Value(at::Tensor tensor) : at::Tensor(std::move(tensor)) {}
};

// Applies the device mix rule: the index goes to `home`, with one warning for each call site.
Index localize(const char* op, c10::Device home, const at::Tensor& index);

// The same, but CPU subscripts earn no warning, since stock accepts them too.
Indices localize(const char* op, c10::Device home,
                 const c10::List<std::optional<at::Tensor>>& indices);

[[noreturn]] void throw_device_mismatch(const char* op, c10::Device home, c10::Device other);

inline void require_device(const char* op, c10::Device home, const at::Tensor& tensor) {
  if (tensor.defined() && tensor.device() != home) throw_device_mismatch(op, home, tensor.device());
}

}  // namespace surefoot::backend
