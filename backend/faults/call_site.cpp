#include "backend/faults/call_site.h"

#include <ATen/record_function.h>
#include <torch/csrc/autograd/function.h>
#include <torch/csrc/profiler/combined_traceback.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

namespace surefoot::backend {
namespace {

std::vector<std::string>& library_folders() {
  static auto* folders = new std::vector<std::string>;  // outlives the exit hooks
  return *folders;
}

bool is_library_file(const std::string& file) {
  // Without the package nobody has named torch's folder, so go by where installers put it.
  if (library_folders().empty()) return file.find("-packages/torch/") != std::string::npos;
  return std::ranges::any_of(library_folders(),
                             [&](const std::string& folder) { return file.starts_with(folder); });
}

bool captures_frames() {
  static const bool captures = [] {
    const char* value = std::getenv("SUREFOOT_CALL_SITES");
    return value == nullptr || std::string_view(value) != "0";
  }();
  return captures;
}

// Relative to the working directory if the file is inside it, so that editors can open it.
std::string shortened(const std::string& file) {
  std::error_code unavailable;
  const std::string here = std::filesystem::current_path(unavailable).string() + "/";
  return here.size() > 1 && file.starts_with(here) ? file.substr(here.size()) : file;
}

}  // namespace

CallSite CallSite::here() {
  CallSite site;
  if (const auto node = torch::autograd::get_current_node()) {
    site.backward_node_ = node->name();
  } else if (captures_frames()) {
    site.frames_ = torch::CapturedTraceback::gather(/*python=*/true, /*script=*/false,
                                                    /*cpp=*/false);
  }
  return site;
}

std::optional<SourceLine> CallSite::line() const {
  if (frames_ == nullptr) return std::nullopt;
  const torch::SymbolizedTracebacks symbolized = torch::symbolize({frames_.get()});
  for (const uint64_t index : symbolized.tracebacks.front()) {
    const torch::unwind::Frame& frame = symbolized.all_frames[index];
    if (!is_library_file(frame.filename)) {
      return SourceLine{frame.filename, static_cast<int64_t>(frame.lineno)};
    }
  }
  return std::nullopt;
}

std::string CallSite::describe() const {
  if (!backward_node_.empty()) return c10::str("in the backward pass (", backward_node_, ")");
  const std::optional<SourceLine> found = line();
  return found ? c10::str("called at ", shortened(found->file), ":", found->number) : "";
}

void set_library_folders(std::vector<std::string> folders) {
  library_folders() = std::move(folders);
}

bool in_backward_pass() { return torch::autograd::get_current_node() != nullptr; }

uint64_t responsible_thread() {
  const auto node = torch::autograd::get_current_node();
  return node != nullptr ? node->thread_id() : at::RecordFunction::currentThreadId();
}

}  // namespace surefoot::backend
