// Records the calls that launch kernels which are neither stock's nor Surefoot's. A mark on the
// stream before and after each one tells later whether the device was inside it.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/DimVector.h>
#include <cuda_runtime_api.h>

#include <string>
#include <string_view>
#include <vector>

#include "backend/faults/site/call_site.h"
#include "surefoot/surefoot.h"

namespace surefoot::backend {

struct ForeignCall {
  // The values are shared with the Python package.
  enum class Kind : uint8_t {
    kKernel = 0,
    kForward = 1,   // of an autograd.Function
    kBackward = 2,  // of one
    kWrapper = 3,   // the forward of one that only calls an op, and so needs no marks of its own
  };
  enum class Progress : uint8_t { kNotBegun, kRunning, kEnded };

  struct Operand {
    std::string name;
    c10::ScalarType dtype;
    c10::DimVector sizes;
    unsigned misalignment_bytes;  // past a multiple of 16
  };

  // Passes over all but plain tensors in a GPU's memory, and over any past the first few dozen.
  void add(std::string_view name, const at::Tensor& tensor);

  Kind kind = Kind::kKernel;
  std::string title;  // "op demo::voxelize"
  std::vector<Operand> operands;
  c10::DeviceIndex device = -1;  // of the first operand

  // The rest is filled in as it begins.
  uint64_t number = 0;
  uint64_t enclosing = 0;                // the number of the call that made this one
  std::pair<uint64_t, uint64_t> node{};  // the thread and sequence number of its autograd node
  CallSite site;
  cudaStream_t stream = nullptr;
  bool is_marked = false;
  Progress progress = Progress::kNotBegun;  // on the device, and only in `recent_foreign_calls`
};

// Returns a number for the next function, or 0 for a call that has no operands or is being
// captured. Neither waits or throws.
uint64_t begin_foreign_call(ForeignCall&& call) noexcept;
extern "C" SUREFOOT_API void surefoot_end_foreign_call(uint64_t number) noexcept;

// The last few thousand, oldest first. It makes no call to CUDA.
std::vector<ForeignCall> recent_foreign_calls();

}  // namespace surefoot::backend
