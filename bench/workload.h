// A workload is one call from a real model, with the bytes that any implementation must move.
#pragma once

#include <ATen/core/List.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <functional>
#include <string>
#include <vector>

#include "bench/shape.h"

namespace surefoot::bench {

using at::Tensor;
using Inputs = std::vector<Tensor>;
using Call = std::function<Tensor(const Inputs&)>;

struct Problem {
  Inputs inputs;  // on the CPU
  int64_t floor_bytes;
  Call call;                   // also run on the CPU in float64, for the reference
  Call surefoot_call;          // only where Surefoot has an op of its own
  int64_t storage_offset = 0;  // of each floating-point input, on the device
  std::string description;
};

struct Workload {
  const char* name;
  Problem (*make)(Shape&);
  int variant = 0;  // in the sweep, from 1

  bool operator==(const Workload&) const = default;
};

std::vector<Workload> indexing_workloads();
std::vector<Workload> stacking_workloads();
std::vector<Workload> pooling_workloads();
std::vector<Workload> segment_workloads();
std::vector<Workload> small_workloads();  // bound by launches; they ignore the scale

// Random inputs, from the seed that make_seeded sets.
Problem make_seeded(const Workload& workload, int64_t scale);
Tensor data(at::IntArrayRef sizes, at::ScalarType dtype = at::kFloat,
            at::MemoryFormat format = at::MemoryFormat::Contiguous);
Tensor data_of(
    Shape& shape, at::IntArrayRef sizes, at::ScalarType named,
    at::MemoryFormat format = at::MemoryFormat::Contiguous);  // in a type that the shape draws
Tensor uniform(int64_t count, int64_t bound);
Tensor distinct(int64_t count, int64_t bound);
Tensor zipf(int64_t count, int64_t bound);
Tensor shuffled_rows(int64_t rows, int64_t columns);

int64_t count_distinct(const Tensor& ids);

inline int64_t bytes(const Tensor& tensor) { return tensor.numel() * tensor.element_size(); }

inline int64_t bytes(const Inputs& tensors) {
  int64_t total = 0;
  for (const Tensor& tensor : tensors) total += bytes(tensor);
  return total;
}

// The subscripts of x[...]. An undefined tensor stands for `:`.
template <class... Indices>
c10::List<std::optional<Tensor>> subscripts(const Indices&... indices) {
  return c10::List<std::optional<Tensor>>({std::optional(indices)...});
}

}  // namespace surefoot::bench
