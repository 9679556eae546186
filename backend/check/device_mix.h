// The device mix rule: an index goes to the call's device, with one warning for each call site.
#pragma once

#include "backend/core/arguments.h"

namespace surefoot::backend {

// Also makes a negated view, or a tensor of implicit zeros, plain.
Index localize(const ArgumentName& name, c10::Device home, const at::Tensor& index);

// The same, but CPU subscripts earn no warning, since stock accepts them too.
Indices localize(const ArgumentName& name, c10::Device home,
                 const c10::List<std::optional<at::Tensor>>& indices);

}  // namespace surefoot::backend
