#include "backend/preconditions/compiled.h"

#include <torch/library.h>

namespace surefoot::registration {

// The package has their fake kernels.
TORCH_LIBRARY_FRAGMENT(surefoot, m) {
  m.def(
      "_check_compiled(Tensor index, str op, ScalarType dtype, SymInt[] sizes, int dim, "
      "SymInt size, bool wraps, int role, int? ignored, str file, int line) -> Tensor",
      {SUREFOOT_ANY_LAYOUT});
  m.def("_check_assertion(Tensor condition, str message, str file, int line) -> Tensor",
        {SUREFOOT_ANY_LAYOUT});
  m.def("_check_probabilities(Tensor input, Tensor target, str file, int line) -> Tensor");
}

TORCH_LIBRARY_IMPL(surefoot, CUDA, m) {
  m.impl("_check_compiled", TORCH_FN(backend::compiled::check_index));
  m.impl("_check_assertion", TORCH_FN(backend::compiled::check_assertion));
  m.impl("_check_probabilities", TORCH_FN(backend::compiled::check_probabilities));
}

}  // namespace surefoot::registration
