// Parameter types by which an op's body tells `bind` how to treat an argument's device. Every other
// tensor argument must be on the call's device, which is that of the first of them.
#pragma once

#include <ATen/core/List.h>
#include <ATen/core/Tensor.h>
#include <c10/util/SmallVector.h>

#include <optional>
#include <string>

#include "backend/core/op.h"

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

// An argument that stock takes on any device, and copies.
struct Portable : at::Tensor {
  explicit Portable(at::Tensor tensor) : at::Tensor(std::move(tensor)) {}
};

// Names an argument in a message. One of a schema is looked up only then.
class ArgumentName {
 public:
  ArgumentName(const char* op, const char* name) : op_(op), name_(name) {}
  ArgumentName(const Op& op, size_t position)
      : op_(op.name), overload_(op.overload), position_(position) {}

  const char* op() const { return op_; }

  // "argument 'weight' of aten::embedding".
  std::string describe() const;

 private:
  const char* op_;
  const char* name_ = nullptr;
  std::string_view overload_;
  size_t position_ = 0;
};

// Applies the device mix rule: the index goes to `home`, with one warning for each call site. A
// negated view or a tensor of implicit zeros is made plain.
Index localize(const ArgumentName& name, c10::Device home, const at::Tensor& index);

// The same, but CPU subscripts earn no warning, since stock accepts them too.
Indices localize(const ArgumentName& name, c10::Device home,
                 const c10::List<std::optional<at::Tensor>>& indices);

[[noreturn]] void throw_device_mismatch(const ArgumentName& name, c10::Device home,
                                        c10::Device other);

inline void require_device(const ArgumentName& name, c10::Device home, const at::Tensor& tensor) {
  if (tensor.defined() && tensor.device() != home) {
    throw_device_mismatch(name, home, tensor.device());
  }
}

// Throws unless the storage holds every element. It can be resized or released under a tensor.
void require_storage(const ArgumentName& name, const at::Tensor& tensor);

}  // namespace surefoot::backend
