// Times work on the current stream with CUDA events.
#pragma once

#include <ATen/core/Tensor.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <functional>
#include <vector>

namespace surefoot::bench {

inline double median(std::vector<double> values) {
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

class Stopwatch {
 public:
  Stopwatch();
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch();

  // One call, after the L2 cache has been overwritten.
  double cold_seconds(const std::function<void()>& work);

  // The mean of many calls in a row, which the slower of the host and the device decides.
  double back_to_back_seconds(const std::function<void()>& work);

 private:
  double seconds(const std::function<void()>& work, int calls);

  cudaEvent_t start_ = nullptr;
  cudaEvent_t stop_ = nullptr;
  at::Tensor evictor_;
};

}  // namespace surefoot::bench
