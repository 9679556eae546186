// The key's fallthroughs, and the ops that control Surefoot.

#include <torch/library.h>

#include "backend/core/compat.h"
#include "backend/core/key.h"
#include "backend/core/op.h"
#include "backend/faults/delivery/delivery.h"
#include "backend/faults/site/batch_copy.h"
#include "backend/faults/site/observer.h"
#include "backend/faults/site/python_package.h"
#include "kernels/common/runtime.h"

namespace surefoot::registration {
namespace {

c10::Dict<std::string, std::vector<int64_t>> stats_as_lists(bool reset) {
  c10::Dict<std::string, std::vector<int64_t>> lists;
  for (const auto& [op, counts] : backend::read_stats(reset)) {
    lists.insert(op, std::vector{counts.surefoot, counts.stock});
  }
  return lists;
}

void wait_around_backward() {
  // A pass inside another, as a reentrant checkpoint's, repeats lookups that have been checked.
  if (!backend::in_backward_pass()) backend::wait_for_checks(backend::Whose::kOwnAndOrphans);
}

void attach(std::vector<std::string> library_folders, std::string standard_library,
            std::vector<std::string> careless_files) {
  backend::known_files() = {std::move(library_folders), std::move(standard_library),
                            std::move(careless_files)};
  backend::has_package = true;
}

// The keys only carry state, and the kernels sit at BackendSelect.
torch::Library fallthrough_at(c10::DispatchKey key) {
  torch::Library library(torch::Library::IMPL, "_", key, __FILE__, __LINE__);
  library.fallback(torch::CppFunction::makeFallthrough());
  return library;
}

const torch::Library key_fallthrough = fallthrough_at(kKey);
const torch::Library mode_fallthrough = fallthrough_at(backend::kDeferredKey);

}  // namespace

TORCH_LIBRARY(surefoot, m) {
  m.def("enable(str mode='strict') -> ()",
        [](SchemaString mode) { enable(backend::parse_mode(view_of(mode))); });
  m.def("disable() -> ()", &disable);
  m.def("check() -> ()", &check);

  // The rest are private to the Python package, which implements those without a function.
  m.def("_build_info() -> str",
        [] { return c10::str(SUREFOOT_BUILD_INFO, ", ", kernels::build_info()); });
  m.def("_stats(bool reset=False) -> Dict(str, int[])", &stats_as_lists);
  m.def("_choose_stock(str names) -> ()",
        [](SchemaString names) { backend::choose_stock(view_of(names)); });
  m.def("_is_on() -> bool", [] { return backend::current_setting() != backend::Setting::kOff; });
  m.def("_poll() -> ()", &backend::poll);
  m.def("_wait_around_backward() -> ()", &wait_around_backward);
  m.def("_end_backward(int number) -> ()", [](int64_t number) {
    backend::wait_for_checks(backend::Whose::kPass, {.pass = static_cast<int>(number)});
  });
  m.def("_track_capture() -> int?", &backend::track_capture);
  m.def("_begin_replay(int graph_id) -> ()", &backend::begin_replay);
  m.def("_end_replay(int graph_id) -> ()", &backend::end_replay);
  m.def("_wait_for_own() -> ()", [] { backend::wait_for_checks(backend::Whose::kOwn); });
  m.def("_wait_for_step() -> ()", [] { backend::wait_for_checks(backend::Whose::kOwnAndOrphans); });
  m.def("_wait_at_exit() -> str", &backend::wait_at_exit);
  m.def("_attach(str[] library_folders, str standard_library, str[] careless_files) -> ()",
        &attach);
  m.def(
      "_make_error(str message, bool is_bounds_error, bool is_late, bool is_index_error_in_stock, "
      "str op, Scalar value, int size, int dim, int[] position, int[] shape, int fingerprint) -> "
      "()");
  m.def("_raise() -> ()");
  m.def("_copy_labels(Tensor[] tensors, int room_bytes) -> Tensor?[]", &backend::copy_labels);
  m.def("_digest_labels(Tensor[] tensors, int most_entries, int room_entries) -> int[]",
        &backend::digest_labels);
  m.def("_innermost_module(int[] addresses) -> (str, str)");
  m.def("_running_module() -> (str, str)");
  m.def("_on_capture() -> ()");
  m.def("_on_pass(int number) -> ()");
  m.def("_observe_calls() -> ()", [] { backend::are_calls_observed = true; });
  m.def("_server_of_trial() -> str", &backend::server_of_trial);
  m.def("_count_strict_waits() -> int", &backend::count_strict_waits);
  m.def(
      "_on_call(str op, str overload, str group, str family, Any[] arguments, str file, int line, "
      "str node, int node_number, bool is_capturing) -> ()");
  m.def("_warn(str message, str file, int line) -> ()");
}

}  // namespace surefoot::registration
