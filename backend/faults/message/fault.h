// A fault as the host sees it, and its message.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/DimVector.h>
#include <c10/util/SmallVector.h>

#include <optional>
#include <string>
#include <vector>

#include "backend/faults/site/call_site.h"
#include "kernels/faults/index_list.h"
#include "kernels/faults/slot.h"

namespace surefoot::backend {

using kernels::Negatives;

// Up to this many index tensors, a call needs no memory from the heap to describe them.
inline constexpr int kUsualLists = 4;

// What the values stand for, which decides the wording and the hints.
enum class Role : uint8_t {
  kIndex,
  kFlatIndex,  // into the flattened tensor, as in take and put
  kToken,
  kLabel,
  kSegment,
  kOffset,     // of a bag: `size` itself is allowed, and they ascend from 0
  kMaskCount,  // the number of rows that a mask selects, of which the source can fill `size`
};

struct Bounds {
  int64_t dim = 0;
  int64_t size = 0;
  Negatives negatives = Negatives::kReject;
  Role role = Role::kIndex;
  std::optional<int64_t> ignored = std::nullopt;
  int64_t row_elements = 1;  // for kMaskCount, whose `size` is in elements
};

// How a message words a rule about values other than indices. In these sentences, {size} stands
// for the size in the list's Bounds. Those about a sum may also hold {row} and {sum}.
struct Wording {
  const char* rule;  // "rates must be 0 or more"
  const char* bad_sum = nullptr;
  const char* zero_sum = nullptr;  // if that needs other words
  bool is_bounds_error = false;    // whether the values point into a tensor
};

// What a message says that the op was applied to.
struct Subject {
  static Subject of(const at::Tensor& tensor) {
    return {tensor.scalar_type(), c10::DimVector(tensor.sizes())};
  }

  c10::ScalarType dtype{};
  c10::DimVector sizes;
};

// All that a message needs to say about a call. It holds no tensor, as it may outlive the call.
struct CallInfo {
  struct List {
    Bounds bounds;
    c10::DimVector sizes;              // 1 in the broadcast dimensions
    const Wording* wording = nullptr;  // if they are not indices
    bool is_floating = false;
    bool is_sums = false;  // of the rows of the argument
  };

  const char* op;
  c10::Device device;
  Subject subject;
  c10::SmallVector<List, kUsualLists> lists;
  CallSite site;
  std::string assertion;  // the message of a call to _assert_async
};

struct Fault {
  std::string message;
  std::string op;
  int64_t value;
  int64_t size;
  int64_t dim;
  std::vector<int64_t> position;
  bool is_index_error_in_stock = false;
  bool is_bounds_error = true;
  bool is_late = false;  // and so no IndexError, which could end any `for` loop in silence
  std::optional<double> floating_value;  // in place of `value`

  // Of the tensor that holds the value, for the search for its sample.
  std::vector<int64_t> shape;
  uint64_t fingerprint = 0;
};

// The coordinates of a row-major position.
std::vector<int64_t> unravel(int64_t position, c10::IntArrayRef sizes);

// "aten::index on float32 [600, 80] (cuda:0), called at matcher.py:112".
std::string describe_call(const CallInfo& call);

Fault describe(const CallInfo& call, const kernels::FaultReport& report);

// With the Python package's classes, or with c10's if it is not there.
[[noreturn]] void raise(const Fault& fault);

}  // namespace surefoot::backend
