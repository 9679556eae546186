// The index tensors of one call, each with its bounds: for the kernels, and for the message.
#pragma once

#include <ATen/core/Tensor.h>

#include "backend/core/arguments.h"
#include "backend/faults/message/fault.h"
#include "kernels/faults/index_list.h"

namespace surefoot::backend {

// Describes `index`, which has an integer or bool type and may be read in at most kMaxIndexRank
// dimensions. Kernels skip its bad entries.
kernels::IndexList list_of(const at::Tensor& index, const Bounds& bounds);

class IndexCheck {
 public:
  explicit IndexCheck(const Subject& subject) : subject_(subject) {}
  explicit IndexCheck(const at::Tensor& indexed) : subject_(Subject::of(indexed)) {}

  // Adds one of at most kMaxIndexLists lists. Returns the tensor that kernels must read, which is
  // `index` unless its layout is too intricate to describe. A trusted list was made by Surefoot,
  // and an entry of it that is out of bounds only means "skip me".
  at::Tensor add(const Index& index, const Bounds& bounds, bool trusted = false);

  bool is_trusted() const { return is_trusted_; }

  const kernels::IndexLists& lists() const { return lists_; }

  // Throws for a bad list that is on the host. Returns whether any is left for the device to check.
  bool check_on_host(const char* op, c10::Device device) const;

  CallInfo call_info(const char* op, c10::Device device) const;

 private:
  struct Entry {
    Index index;
    Bounds bounds;
  };

  Subject subject_;
  c10::SmallVector<Entry, kUsualLists> entries_;
  kernels::IndexLists lists_;
  bool is_trusted_ = true;  // every list
};

}  // namespace surefoot::backend
