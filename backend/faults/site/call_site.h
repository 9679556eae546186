// Where in the user's program a call was made.
#pragma once

#include <c10/util/ArrayRef.h>
#include <c10/util/DimVector.h>

#include <string>

#include "backend/faults/site/python_frames.h"
#include "backend/faults/site/running_modules.h"

namespace surefoot::backend {

// Unless it is unknown, this is the thread's call site. Compiled code has no frame of the user's.
inline thread_local SourceLine pinned_line;

// An index with as many entries has its positions given in this shape. It is the shape in which the
// caller passed the index, before stock's decomposition viewed it in another.
inline thread_local c10::IntArrayRef given_sizes;

// Making one takes the GIL, so never do that under a lock.
class CallSite {
 public:
  // Of a call that has failed.
  static CallSite here();

  // Of a call that may yet fail. Its module has no name until `name_module`.
  static CallSite noted_for_later();
  void name_module();

  // With no module.
  static CallSite line_alone();

  // "called at matcher.py:112", "in the backward pass (IndexBackward0)", or empty. The module and
  // the user's own line follow `separator`.
  std::string describe(const char* separator = "\n  ") const;

  // "transformer.wte", or empty.
  const std::string& module_path() const { return module_.path; }

  // The caller's shape for an index that the op got with these sizes.
  c10::IntArrayRef given_shape(c10::IntArrayRef sizes) const;

 private:
  UserLines lines_;
  std::string backward_node_;
  ModuleStack modules_;
  RunningModule module_;
  c10::DimVector given_shape_;
};

}  // namespace surefoot::backend
