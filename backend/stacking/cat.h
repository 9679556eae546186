// cat and stack. hstack, vstack and the rest are stock composites, which arrive by themselves.
#pragma once

#include <ATen/core/IListRef.h>

#include "backend/core/call.h"

namespace surefoot::backend {

void cat(Call& call, const at::ITensorListRef& tensors, int64_t dim);
void stack(Call& call, at::TensorList tensors, int64_t dim);

}  // namespace surefoot::backend
