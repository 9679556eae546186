#include "backend/faults/foreign/culprit.h"

#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <sstream>

#include "backend/core/compat.h"
#include "backend/core/key.h"

namespace surefoot::backend {
namespace {

using ForeignCalls = std::vector<ForeignCall>;
using Progress = ForeignCall::Progress;

constexpr size_t kCallsListed = 3;
constexpr size_t kOperandLines = 9;

template <class Test>
const ForeignCall* newest(const ForeignCalls& calls, Test test) {
  const auto found = std::find_if(calls.rbegin(), calls.rend(), test);
  return found == calls.rend() ? nullptr : &*found;
}

// Null unless `call` is a backward one whose forward one is still known.
const ForeignCall* forward_of(const ForeignCall& call, const ForeignCalls& calls) {
  if (call.kind != ForeignCall::Kind::kBackward || call.node.first == 0) return nullptr;
  return newest(calls, [&](const ForeignCall& other) {
    return other.node == call.node && other.kind != ForeignCall::Kind::kBackward;
  });
}

std::string place_of(const ForeignCall& call, const ForeignCalls& calls) {
  const ForeignCall* forward = forward_of(call, calls);
  const std::string site = (forward != nullptr ? *forward : call).site.describe(", ");
  if (site.empty()) return "called at an unknown line";
  return forward != nullptr ? "whose forward was " + site : site;
}

// If they do not all fit, the misaligned ones stay.
void list_operands(std::ostream& text, const ForeignCall& call, const ForeignCalls& calls,
                   size_t lines) {
  std::vector<ForeignCall::Operand> operands = call.operands;
  if (const ForeignCall* forward = forward_of(call, calls)) {
    for (ForeignCall::Operand operand : forward->operands) {
      operand.name += " of the forward";
      operands.push_back(std::move(operand));
    }
  }
  const size_t shown = operands.size() > lines ? lines - 1 : operands.size();
  if (shown < operands.size()) {
    std::ranges::stable_sort(operands, {}, [](auto& each) { return each.misalignment_bytes == 0; });
  }
  for (const ForeignCall::Operand& operand : operands | std::views::take(shown)) {
    text << "    " << operand.name << ": " << dtype_name(operand.dtype) << " "
         << c10::IntArrayRef(operand.sizes);
    if (operand.misalignment_bytes != 0) {
      text << ", not 16-byte aligned (" << operand.misalignment_bytes << " bytes past)";
    }
    text << "\n";
  }
  if (shown < operands.size()) text << "    and " << operands.size() - shown << " more tensors\n";
}

const ForeignCall* enclosing(const ForeignCall& call, const ForeignCalls& calls) {
  const ForeignCall* outer =
      newest(calls, [&](const ForeignCall& other) { return other.number == call.enclosing; });
  return outer == nullptr || outer->is_marked ? outer : enclosing(*outer, calls);
}

// `running` has the innermost first.
void describe_running(std::ostream& text, const std::vector<const ForeignCall*>& running,
                      const ForeignCalls& calls) {
  text << " during this call:\n";
  const size_t listed = std::min(running.size(), kCallsListed);
  for (size_t i = 0; i < listed; ++i) {
    const ForeignCall& call = *running[i];
    text << "  ";
    if (i > 0)
      text << (enclosing(*running[i - 1], calls) == &call ? "inside " : "or, at the same time, ");
    text << call.title << " (cuda:" << int{call.device} << "), " << place_of(call, calls) << "\n";
    list_operands(text, call, calls, kOperandLines / listed);
  }
  if (running.size() > listed) text << "  and " << running.size() - listed << " more\n";
  text << "  The traceback may point at a later, innocent line.\n";
}

// It gives lines and no names, since both calls are innocent.
void describe_gap(std::ostream& text, const ForeignCalls& calls) {
  text << " in none of the Functions, custom ops and Triton launches that it saw.\n";
  const ForeignCall* last =
      newest(calls, [](const ForeignCall& call) { return call.progress == Progress::kEnded; });
  const auto next = std::ranges::find_if(calls, [&](const ForeignCall& call) {
    return call.is_marked && (last == nullptr || call.number > last->number);
  });
  if (last != nullptr) {
    while (const ForeignCall* outer = enclosing(*last, calls)) last = outer;
    text << "  It happened after the end of the one " << place_of(*last, calls) << ".\n";
  }
  if (next != calls.end()) {
    text << "  It happened before the start of the one " << place_of(*next, calls) << ".\n";
  }
  text << "  To find the line, run again with CUDA_LAUNCH_BLOCKING=1.\n";
}

}  // namespace

std::string describe_death(const char* cause, const ForeignCalls& calls) {
  std::ostringstream text;
  text << "Surefoot: the CUDA context";
  if (const char* rank = std::getenv("RANK")) text << " of rank " << rank;
  text << " died (" << cause << ")";
  std::vector<const ForeignCall*> running;
  for (const ForeignCall& call : std::views::reverse(calls)) {
    if (call.progress == Progress::kRunning) running.push_back(&call);
  }
  if (!running.empty()) {
    describe_running(text, running, calls);
  } else if (const Setting setting = current_setting();
             setting == Setting::kStrict || (setting == Setting::kOff && !calls.empty())) {
    describe_gap(text, calls);
  } else {
    text << ". To learn which call was running, run again in strict mode.\n";
  }
  return text.str();
}

}  // namespace surefoot::backend
