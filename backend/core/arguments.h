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

  // The same argument, in another shape, layout or type.
  Index as(at::Tensor tensor) const {
    Index other(std::move(tensor));
    other.argument = argument;
    return other;
  }

  at::Tensor on_host;  // the original, if it came from the CPU: it is checked there, with no wait
  at::Tensor* argument = nullptr;  // what stock would be given. A check may put its copy there.
};

// The subscripts of x[...], one for each dimension or mask. An undefined one stands for `:`.
struct Indices : c10::SmallVector<Index, 4> {
  operator c10::List<std::optional<at::Tensor>>() const;
};

// A value to write, which may be on any device if it has one element.
struct Value : at::Tensor {
  explicit Value(at::Tensor tensor) : at::Tensor(std::move(tensor)) {}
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
