// Everything that one call of one op needs: outputs, stream, scratch space and fault slot.
#pragma once

#include <ATen/TensorMeta.h>
#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/util/SmallVector.h>

#include <optional>
#include <span>

#include "backend/arguments.h"
#include "backend/compat.h"
#include "backend/faults/index_check.h"
#include "backend/faults/verdicts.h"
#include "backend/op.h"
#include "backend/tensors.h"
#include "kernels/common/grid.h"

namespace surefoot::backend {

// Outside Call, whose own `launch` would hide the kernels' from argument-dependent lookup.
template <class... Args>
cudaError_t launch_plan(const Args&... args) {
  return launch(args...);
}

enum class Form : uint8_t { kFunctional, kInPlace, kOut };

class Call {
 public:
  // Who produces the result.
  enum class Route : uint8_t { kSurefoot, kStock, kDeclined };

  // `given` holds `self` for an in-place call, and the out= arguments for that form. On CUDA this
  // sets the device, and throws if an earlier deferred call has been found guilty.
  Call(Op& op, Form form, c10::Device device, std::span<const Tensor* const> given = {});
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  const char* name() const { return op_.name; }
  Form form() const { return form_; }
  Route route() const { return route_; }
  c10::Device device() const { return device_; }
  bool on_cpu() const { return device_.is_cpu(); }
  cudaStream_t stream() const { return stream_; }
  const kernels::DeviceLimits& limits() const;

  // Runs a stock meta function, which checks the arguments and calls set_output.
  template <class Meta, class... Args>
  auto validate(Args&&... args) {
    return MetaAdapter<Meta>(*this).meta(std::forward<Args>(args)...);
  }

  // Allocates an output, resizes an out= argument, or checks an in-place target, as stock does.
  // Empty `strides` mean contiguous. A given output keeps its own strides unless it is resized.
  const Tensor& set_output(int index, at::IntArrayRef sizes, at::IntArrayRef strides,
                           at::ScalarType dtype);
  const Tensor& output(int index = 0) const { return outputs_[index]; }
  Tensor take_output(int index) { return std::move(outputs_[index]); }

  // Uninitialized memory from PyTorch's allocator, on the call's device.
  Tensor empty(at::IntArrayRef sizes, at::ScalarType dtype, at::IntArrayRef strides = {}) const;
  template <class T = std::byte>
  T* scratch(int64_t count) {
    return static_cast<T*>(allocate_scratch(count * sizeof(T)));
  }

  // Calls kernels::launch(plan, extras..., stream).
  template <class Plan, class... Extras>
  void launch(const Plan& plan, const Extras&... extras) const {
    C10_CUDA_CHECK(launch_plan(plan, extras..., stream_));
  }
  void fill_bytes(void* address, int byte, int64_t count) const;

  // Checks at once the lists that are on the host, and opens the slot through which kernels report
  // on the others. The slot is a default one if there are none. It closes the call's previous slot.
  kernels::FaultSlot watch(const IndexCheck& check);

  // watch(), for a call in which later kernels test an earlier one's verdict with has_failed().
  kernels::FaultSlot watch_gated(const IndexCheck& check);

  // watch_gated(), then the check pass.
  kernels::FaultSlot check_first(const IndexCheck& check);

  // Hands a case that Surefoot covers to stock's kernel, once the body returns. Waits first for the
  // verdict on any watched index. On CUDA it counts as "stock" in stats().
  void leave_to_stock();

  // Passes on a call that is not Surefoot's business, or that stock decomposes into ops which are.
  // It counts as nothing.
  void decline() { route_ = Route::kDeclined; }

  // Delivers the verdict, now or later, as the mode says.
  void finish();

  // Whether this thread is inside a stock kernel that leave_to_stock() chose. The ops that such a
  // kernel calls go to stock too, since their indices have been checked.
  static bool inside_stock();

  class StockScope {
   public:
    StockScope();
    StockScope(const StockScope&) = delete;
    StockScope& operator=(const StockScope&) = delete;
    ~StockScope();

   private:
    bool outer_;
  };

 private:
  static constexpr int kMaxOutputs = 4;

  // As CUDAGuard, which however asks the driver about its contexts even when nothing has changed.
  class DeviceScope {
   public:
    explicit DeviceScope(c10::Device device);
    DeviceScope(const DeviceScope&) = delete;
    DeviceScope& operator=(const DeviceScope&) = delete;
    ~DeviceScope();

   private:
    std::optional<c10::DeviceIndex> outer_;  // if it is another
  };

  template <class Meta>
  struct MetaAdapter final : Meta {
    explicit MetaAdapter(Call& call) : call(call) {}

    const Tensor& maybe_get_output(int64_t index) override { return call.output(index); }

    void set_output_raw_strided(int64_t index, at::IntArrayRef sizes, at::IntArrayRef strides,
                                at::TensorOptions options SUREFOOT_DIMNAMES_PARAMETER) override {
      call.set_output(index, sizes, strides, options);
    }

    void set_output_strided(int64_t index, at::IntArrayRef sizes, at::IntArrayRef strides,
                            at::TensorOptions options SUREFOOT_DIMNAMES_PARAMETER) override {
      call.set_output(index, sizes, strides, options);
    }

    Call& call;
  };

  void set_output(int index, at::IntArrayRef sizes, at::IntArrayRef strides,
                  const at::TensorOptions& options);
  void* allocate_scratch(size_t bytes);
  void deliver();

  Op& op_;
  Form form_;
  Route route_ = Route::kSurefoot;
  c10::Device device_;
  DeviceScope device_scope_;
  cudaStream_t stream_ = nullptr;
  Tensor outputs_[kMaxOutputs];
  c10::SmallVector<c10::DataPtr, 4> scratch_;
  std::optional<Ticket> ticket_;
};

}  // namespace surefoot::backend
