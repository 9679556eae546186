// The device that one call runs on: its stream, its memory and its launches.
#pragma once

#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>
#include <c10/util/SmallVector.h>

#include <atomic>
#include <optional>

#include "backend/core/tensors.h"
#include "kernels/common/grid.h"
#include "kernels/common/tuning.h"

namespace surefoot::backend {

inline constexpr kernels::Tuning kDefaultTuning;
// Replaced whole, so that one call plans with one setting.
inline std::atomic<const kernels::Tuning*> process_tuning{&kDefaultTuning};

// Outside CallDevice, whose own `launch` would hide the kernels' from argument-dependent lookup.
template <class... Args>
cudaError_t launch_plan(const Args&... args) {
  return launch(args...);
}

bool is_capturing(cudaStream_t stream);

// A CUDA device is the current one for as long as this lives. CUDAGuard would do that too, but it
// asks the driver about its contexts even when nothing has changed.
class CallDevice {
 public:
  explicit CallDevice(c10::Device id);
  CallDevice(const CallDevice&) = delete;
  CallDevice& operator=(const CallDevice&) = delete;
  ~CallDevice();

  c10::Device id() const { return id_; }
  bool is_cpu() const { return id_.is_cpu(); }
  cudaStream_t stream() const { return stream_; }
  bool is_capturing() const { return backend::is_capturing(stream_); }
  const kernels::DeviceLimits& limits() const;
  const kernels::Tuning& tuning() const { return tuning_; }

  // Uninitialized memory from PyTorch's allocator. Empty `strides` mean contiguous.
  Tensor allocate(at::IntArrayRef sizes, at::ScalarType dtype, at::IntArrayRef strides = {}) const;

  Tensor allocate_like(const Tensor& model) const {
    return allocate(model.sizes(), model.scalar_type(), dense_strides(model));
  }

  // Freed when the call ends. The allocator hands a block only to later work on the same stream.
  template <class T = std::byte>
  T* scratch(int64_t count) {
    return static_cast<T*>(allocate_scratch(count * sizeof(T)));
  }

  // Calls the kernels' launch(plan, extras..., stream).
  template <class Plan, class... Extras>
  void launch(const Plan& plan, const Extras&... extras) const {
    C10_CUDA_CHECK(launch_plan(plan, extras..., stream_));
  }
  void fill_bytes(void* address, int byte, int64_t count) const;

 private:
  void* allocate_scratch(size_t bytes);

  c10::Device id_;
  const kernels::Tuning& tuning_ = *process_tuning.load(std::memory_order_acquire);
  cudaStream_t stream_ = nullptr;
  std::optional<c10::DeviceIndex> outer_;  // the current device before, if it was another
  c10::SmallVector<c10::DataPtr, 4> scratch_;
};

}  // namespace surefoot::backend
