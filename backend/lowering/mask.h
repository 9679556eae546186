// Turns a mask into a list of a Selection.
#pragma once

#include "backend/lowering/selection.h"

namespace surefoot::backend {

// The row-major positions of a mask's true entries. Waits to learn how many there are, unless the
// mask came from the host, and refuses a capture.
Index true_positions(CheckedCall& call, const Tensor& table, const Index& mask);

// The same with no wait: the first `room` positions, padded with kNoIndex, and the count as a
// tensor.
struct PaddedPositions {
  Index positions;
  Index count;
};
PaddedPositions padded_true_positions(CheckedCall& call, const Tensor& mask, int64_t room);

// Appends positions in the table's dimensions [first, last) as a list that ends at `end_axis`.
void add_positions(CheckedCall& call, Selection& selection, int64_t first, int64_t last,
                   Index positions, int64_t end_axis);

}  // namespace surefoot::backend
