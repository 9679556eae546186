// Errors for lists of tensors that do not go together. Each keeps stock's message as its first
// line, and then groups the inputs by what differs.
#pragma once

#include <ATen/core/IListRef.h>
#include <ATen/core/Tensor.h>

#include "backend/core/call.h"

namespace surefoot::backend {

enum class Trait : uint8_t { kShape, kDevice, kDtype };

// Appends each distinct value of the trait, how many inputs have it, and the first that does.
void list_inputs(c10::Error& error, const char* op, const at::ITensorListRef& tensors, Trait trait);

// Runs `check`, and adds the list to its error.
template <class Check>
auto explained(const char* op, const at::ITensorListRef& tensors, Trait trait, const Check& check) {
  try {
    return check();
  } catch (c10::Error& error) {
    list_inputs(error, op, tensors, trait);
    throw;
  }
}

void require_one_device(const Call& call, const at::ITensorListRef& tensors);

// The type that the inputs promote to. If the call has an out= argument, it must accept that type.
at::ScalarType common_dtype(const Call& call, const at::ITensorListRef& tensors);

}  // namespace surefoot::backend
