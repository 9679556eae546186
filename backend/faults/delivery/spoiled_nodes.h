// The autograd nodes that were made between a bad call and its late error. Whoever catches that
// error may not know what it concerns, so a backward pass through them raises it again.
#pragma once

#include <ATen/core/Tensor.h>

#include "backend/faults/message/fault.h"

namespace surefoot::backend {

// Marks this thread's nodes, from sequence number `first_node` to the newest.
void spoil_nodes(uint64_t first_node, const Fault& fault);

// Throws if the graph under `roots` has a node that this thread has marked. It walks the graph only
// in the first few backward passes after a fault.
void refuse_spoiled_graph(at::TensorList roots);

}  // namespace surefoot::backend
