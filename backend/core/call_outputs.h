// The tensors that one call returns.
#pragma once

#include <ATen/TensorMeta.h>

#include <span>

#include "backend/core/call_device.h"
#include "backend/core/compat.h"

namespace surefoot::backend {

enum class Form : uint8_t { kFunctional, kInPlace, kOut };

class CallOutputs {
 public:
  static constexpr int kMaxOutputs = 4;

  // `given` holds `self` for an in-place call, and the out= arguments for that form.
  CallOutputs(const CallDevice& device, Form form, std::span<const Tensor* const> given);

  Form form() const { return form_; }
  const Tensor& operator[](int index) const { return tensors_[index]; }
  Tensor take(int index) { return std::move(tensors_[index]); }

  // Makes `result` an output of a functional call.
  void adopt(int index, Tensor result) { tensors_[index] = std::move(result); }

  // Allocates an output, resizes an out= argument, or checks an in-place target, as stock does.
  // Empty `strides` mean contiguous. A given output keeps its own strides unless it is resized.
  const Tensor& set(int index, at::IntArrayRef sizes, at::IntArrayRef strides,
                    at::ScalarType dtype);

  // Runs a stock meta function, which checks the arguments and sets the outputs.
  template <class Meta, class... Args>
  auto set_by(Args&&... args) {
    return MetaAdapter<Meta>(*this).meta(std::forward<Args>(args)...);
  }

 private:
  template <class Meta>
  struct MetaAdapter final : Meta {
    explicit MetaAdapter(CallOutputs& outputs) : outputs(outputs) {}

    const Tensor& maybe_get_output(int64_t index) override { return outputs[index]; }

    void set_output_raw_strided(int64_t index, at::IntArrayRef sizes, at::IntArrayRef strides,
                                at::TensorOptions options SUREFOOT_DIMNAMES_PARAMETER) override {
      outputs.set(index, sizes, strides, options);
    }

    void set_output_strided(int64_t index, at::IntArrayRef sizes, at::IntArrayRef strides,
                            at::TensorOptions options SUREFOOT_DIMNAMES_PARAMETER) override {
      outputs.set(index, sizes, strides, options);
    }

    CallOutputs& outputs;
  };

  void set(int index, at::IntArrayRef sizes, at::IntArrayRef strides,
           const at::TensorOptions& options);

  const CallDevice& device_;
  Form form_;
  Tensor tensors_[kMaxOutputs];
};

}  // namespace surefoot::backend
