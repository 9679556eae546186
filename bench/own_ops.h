// Surefoot's own ops, which C++ reaches by name.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/stack.h>

namespace surefoot::bench {

template <class... Args>
at::Tensor call_own_op(const char* name, const Args&... args) {
  torch::jit::Stack stack;
  torch::jit::push(stack, args...);
  c10::Dispatcher::singleton().findSchemaOrThrow(name, "").callBoxed(stack);
  return stack.front().toTensor();
}

}  // namespace surefoot::bench
