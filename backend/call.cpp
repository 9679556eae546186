#include "backend/call.h"

#include <ATen/EmptyTensor.h>
#include <ATen/native/Resize.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/util/strides.h>

#include <array>
#include <mutex>

#include "backend/key.h"
#include "kernels/common/check.h"

namespace surefoot::backend {
namespace {

thread_local bool is_inside_stock = false;

int attribute(cudaDeviceAttr which, c10::DeviceIndex device) {
  int value = 0;
  C10_CUDA_CHECK(cudaDeviceGetAttribute(&value, which, device));
  return value;
}

}  // namespace

Call::Call(Op& op, Form form, c10::Device device, std::span<const Tensor* const> given)
    : op_(op), form_(form), device_(device), device_scope_(device) {
  for (size_t i = 0; i < given.size(); ++i) outputs_[i] = *given[i];
  if (on_cpu()) return;
  stream_ = c10::cuda::getCurrentCUDAStream(device.index());
  poll();
}

const kernels::DeviceLimits& Call::limits() const {
  static std::array<std::once_flag, C10_COMPILE_TIME_MAX_GPUS> queried;
  static std::array<kernels::DeviceLimits, C10_COMPILE_TIME_MAX_GPUS> limits;
  const c10::DeviceIndex index = device_.index();
  std::call_once(queried.at(index), [index] {
    limits[index] = {attribute(cudaDevAttrMultiProcessorCount, index),
                     attribute(cudaDevAttrMaxThreadsPerMultiProcessor, index),
                     attribute(cudaDevAttrComputeCapabilityMajor, index)};
  });
  return limits[index];
}

const Tensor& Call::set_output(int index, at::IntArrayRef sizes, at::IntArrayRef strides,
                               at::ScalarType dtype) {
  Tensor& output = outputs_[index];
  if (form_ == Form::kFunctional) return output = empty(sizes, dtype, strides);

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

void Call::set_output(int index, at::IntArrayRef sizes, at::IntArrayRef strides,
                      const at::TensorOptions& options) {
  const at::ScalarType dtype = options.dtype().toScalarType();
  const at::MemoryFormat format =
      options.memory_format_opt().value_or(at::MemoryFormat::Contiguous);
  if (!strides.empty() || format == at::MemoryFormat::Contiguous) {
    set_output(index, sizes, strides, dtype);
  } else if (format == at::MemoryFormat::ChannelsLast) {
    set_output(index, sizes, c10::get_channels_last_strides_2d(sizes), dtype);
  } else {
    set_output(index, sizes, c10::get_channels_last_strides_3d(sizes), dtype);
  }
}

Tensor Call::empty(at::IntArrayRef sizes, at::ScalarType dtype, at::IntArrayRef strides) const {
  c10::Allocator* allocator =
      on_cpu() ? c10::GetAllocator(c10::kCPU) : c10::cuda::CUDACachingAllocator::get();
  const c10::DispatchKeySet keys(on_cpu() ? c10::DispatchKey::CPU : c10::DispatchKey::CUDA);
  if (strides.empty()) return at::detail::empty_generic(sizes, allocator, keys, dtype, {});
  return at::detail::empty_strided_generic(sizes, strides, allocator, keys, dtype);
}

void* Call::allocate_scratch(size_t bytes) {
  // Freed when the call ends. The allocator hands a block only to later work on the same stream.
  scratch_.push_back(c10::cuda::CUDACachingAllocator::get()->allocate(bytes));
  return scratch_.back().get();
}

void Call::fill_bytes(void* address, int byte, int64_t count) const {
  if (count != 0) C10_CUDA_CHECK(cudaMemsetAsync(address, byte, count, stream_));
}

kernels::FaultSlot Call::watch(const IndexCheck& check) {
  deliver();
  if (!check.check_on_host(name(), device_)) return {};
  return ticket_.emplace(check.suspect(name(), device_), stream_).slot();
}

kernels::FaultSlot Call::watch_gated(const IndexCheck& check) {
  const kernels::FaultSlot fault = watch(check);
  if (ticket_.has_value()) ticket_->rearm_on_replay();
  return fault;
}

kernels::FaultSlot Call::check_first(const IndexCheck& check) {
  const kernels::FaultSlot fault = watch_gated(check);
  if (fault.latch != nullptr) {
    C10_CUDA_CHECK(kernels::check_indices(check.lists(), fault, limits(), stream_));
  }
  return fault;
}

void Call::leave_to_stock() {
  route_ = Route::kStock;
  if (ticket_.has_value()) ticket_->raise_if_guilty();
}

void Call::finish() {
  if (!on_cpu() && route_ != Route::kDeclined) {
    (route_ == Route::kStock ? op_.stock : op_.ours).fetch_add(1, std::memory_order_relaxed);
  }
  deliver();
}

void Call::deliver() {
  if (!ticket_.has_value()) return;
  if (current_setting() != Setting::kDeferred) ticket_->raise_if_guilty();
  ticket_->defer();
  ticket_.reset();
}

Call::DeviceScope::DeviceScope(c10::Device device) {
  if (device.is_cpu()) return;
  const c10::DeviceIndex outer = c10::cuda::ExchangeDevice(device.index());
  if (outer != device.index()) outer_ = outer;
}

Call::DeviceScope::~DeviceScope() {
  if (outer_.has_value()) C10_CUDA_CHECK_WARN(c10::cuda::MaybeSetDevice(*outer_));
}

bool Call::inside_stock() { return is_inside_stock; }

Call::StockScope::StockScope() : outer_(std::exchange(is_inside_stock, true)) {}

Call::StockScope::~StockScope() { is_inside_stock = outer_; }

}  // namespace surefoot::backend
