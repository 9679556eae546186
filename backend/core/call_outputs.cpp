#include "backend/core/call_outputs.h"

#include <ATen/native/Resize.h>
#include <c10/util/strides.h>

namespace surefoot::backend {

CallOutputs::CallOutputs(const CallDevice& device, Form form, std::span<const Tensor* const> given)
    : device_(device), form_(form) {
  for (size_t i = 0; i < given.size(); ++i) tensors_[i] = *given[i];
}

const Tensor& CallOutputs::set(int index, at::IntArrayRef sizes, at::IntArrayRef strides,
                               at::ScalarType dtype) {
  Tensor& output = tensors_[index];
  if (form_ == Form::kFunctional) return output = device_.allocate(sizes, dtype, strides);

  if (form_ == Form::kInPlace) {
    TORCH_CHECK(output.scalar_type() == dtype, "Bad in-place call: input tensor dtype ",
                output.dtype(), " and output tensor dtype ", c10::scalarTypeToTypeMeta(dtype),
                " should match");
    TORCH_CHECK(output.sizes() == sizes, "Bad in-place call: input tensor size ", output.sizes(),
                " and output tensor size ", sizes, " should match");
    return output;
  }
  TORCH_CHECK(output.scalar_type() == dtype, "Expected out tensor to have dtype ",
              c10::scalarTypeToTypeMeta(dtype), ", but got ", output.dtype(), " instead");
  if (at::native::resize_output(output, sizes) && !strides.empty()) {
    output.as_strided_(sizes, strides);
  }
  return output;
}

void CallOutputs::set(int index, at::IntArrayRef sizes, at::IntArrayRef strides,
                      const at::TensorOptions& options) {
  const at::ScalarType dtype = options.dtype().toScalarType();
  const at::MemoryFormat format =
      options.memory_format_opt().value_or(at::MemoryFormat::Contiguous);
  if (!strides.empty() || format == at::MemoryFormat::Contiguous) {
    set(index, sizes, strides, dtype);
  } else if (format == at::MemoryFormat::ChannelsLast) {
    set(index, sizes, c10::get_channels_last_strides_2d(sizes), dtype);
  } else {
    set(index, sizes, c10::get_channels_last_strides_3d(sizes), dtype);
  }
}

}  // namespace surefoot::backend
