#include "backend/faults/site/call_site.h"

#include <c10/util/accumulate.h>
#include <torch/csrc/autograd/function.h>
#include <unistd.h>

#include <array>
#include <climits>

#include "backend/faults/site/python_api.h"
#include "backend/faults/site/python_package.h"

namespace surefoot::backend {
namespace {

// Relative to the working directory if the file is inside it, so that editors can open it.
std::string_view shortened(std::string_view file) {
  std::array<char, PATH_MAX> folder{};  // std::filesystem is newer than manylinux's libstdc++
  if (getcwd(folder.data(), folder.size()) == nullptr) return file;
  const std::string here = std::string(folder.data()) + "/";
  return here.size() > 1 && file.starts_with(here) ? file.substr(here.size()) : file;
}

std::string text_of(const SourceLine& line) {
  return c10::str(shortened(line.file()), ":", line.number);
}

}  // namespace

CallSite CallSite::line_alone() {
  CallSite site;
  if (const auto node = torch::autograd::get_current_node(); node && pinned_line.path.empty()) {
    site.backward_node_ = node->name();
  } else {
    site.lines_ = user_lines(pinned_line);
  }
  site.given_shape_.assign(given_sizes.begin(), given_sizes.end());
  return site;
}

CallSite CallSite::noted_for_later() {
  std::optional<Gil> gil;  // once, for both walks
  if (wants_call_sites() && pinned_line.path.empty() && !torch::autograd::get_current_node() &&
      is_python_thread()) {
    gil.emplace();
  }
  CallSite site = line_alone();
  if (gil) site.modules_ = ModuleStack::of_this_thread();
  return site;
}

void CallSite::name_module() { module_ = modules_.innermost(); }

CallSite CallSite::here() {
  CallSite site = line_alone();
  // Compiled code has no frames for the modules inside it.
  if (has_package && pinned_line.path.empty() && site.backward_node_.empty()) {
    const torch::jit::Stack names = call_package("surefoot::_running_module");
    site.module_ = {names.at(0).toStringRef(), names.at(1).toStringRef()};
  }
  return site;
}

std::string CallSite::describe(const char* separator) const {
  if (!backward_node_.empty()) return c10::str("in the backward pass (", backward_node_, ")");
  std::string outer;
  if (!module_.path.empty()) {
    outer = c10::str("in module ", module_.path, " (", module_.type, ")");
  } else if (!module_.type.empty()) {
    outer = "in module " + module_.type;
  }
  if (!lines_.own.path.empty()) {
    outer += c10::str(outer.empty() ? "" : ", ", "reached from ", text_of(lines_.own));
  }
  if (lines_.innermost.path.empty()) return outer;
  return c10::str("called at ", text_of(lines_.innermost), outer.empty() ? "" : separator, outer);
}

c10::IntArrayRef CallSite::given_shape(c10::IntArrayRef sizes) const {
  const bool fits = !given_shape_.empty() &&
                    c10::multiply_integers(given_shape_) == c10::multiply_integers(sizes);
  return fits ? c10::IntArrayRef(given_shape_) : sizes;
}

}  // namespace surefoot::backend
