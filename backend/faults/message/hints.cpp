#include "backend/faults/message/hints.h"

#include <c10/util/StringUtil.h>

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <string_view>

namespace surefoot::backend {
namespace {

using kernels::FaultReport;

constexpr int64_t kWhite = 255;  // in an image file

bool holds_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](auto part) { return text.find(part) != text.npos; });
}

// By the last part of the module's path.
std::string hint_for_table(std::string_view module, int64_t rows_needed) {
  std::string name(module.substr(module.rfind('.') + 1));
  for (char& each : name) each = static_cast<char>(std::tolower(static_cast<unsigned char>(each)));
  const std::string need = c10::str("the table needs at least ", rows_needed, " rows. ");
  if (holds_any(name, {"token_type", "type_emb", "segment_emb"})) {
    return need + "Are these token_type_ids from the tokenizer of a model with more types?";
  }
  if (holds_any(name, {"position", "pos_emb", "pos_enc", "wpe"})) {
    return need +
           "The sequence is longer than the model's limit: truncate it, or use more positions.";
  }
  if (holds_any(name, {"tok", "word", "vocab", "wte"})) {
    return need +
           "Was a token added without resizing the embedding, or is the tokenizer another "
           "model's?";
  }
  return need +
         "Was a token added without resizing the embedding, or is the sequence longer than "
         "the table of positions?";
}

std::string hint_for_marker(const Bounds& bounds, int64_t value) {
  const std::string marker = c10::str(
      "it marks unlabelled data, ",
      bounds.ignored ? c10::str("pass ignore_index=", value, " (it is ", *bounds.ignored, " now).")
                     : "mask it out first.");
  const bool may_be_mask = value == kWhite && bounds.size <= 2;
  return c10::str("every bad label is ", value, ". If ",
                  may_be_mask ? "this is a mask of 0 and 255, divide it by 255. Only if " : "",
                  marker);
}

// Scores have their classes last.
bool may_be_labels(const CallInfo& call, const Bounds& bounds) {
  if (bounds.role == Role::kLabel) return true;
  return bounds.role == Role::kIndex && bounds.dim > 0 &&
         bounds.dim + 1 == std::ssize(call.subject.sizes);
}

// For bad indices that start right at the size.
std::string hint_at_the_end(const CallInfo& call, const Bounds& bounds, bool is_one_value) {
  if (holds_any(call.op, {"index_copy", "index_put"})) {
    return "the bad indices start at the size. If this is a cache, it is full. If not, are the "
           "indices counted from 1?";
  }
  if (!is_one_value) return "";
  if (bounds.role == Role::kSegment) {
    return "every bad id equals the number of segments. Are the ids counted from 1?";
  }
  if (may_be_labels(call, bounds)) {
    return "every bad index equals the size. Are the labels counted from 1, or is num_classes one "
           "too small?";
  }
  return "every bad index equals the size. Are the indices counted from 1, or was the size taken "
         "as their maximum, without adding 1?";
}

}  // namespace

std::string hint(const CallInfo& call, const FaultReport& report) {
  const Bounds& bounds = call.lists[report.list].bounds;
  const bool is_one_value = report.lowest == report.highest;
  const int64_t value = report.lowest;
  if (bounds.role == Role::kOffset) {
    return "offsets are where each bag starts in the input, not the bags' lengths.";
  }
  if (bounds.size == 0) return "the tensor is empty there, so no index is valid.";
  // No table is this large by being a little too small, so look for another cause.
  constexpr int64_t kImplausible = int64_t{1} << 32;
  if (report.highest >= bounds.size + kImplausible || value <= -bounds.size - kImplausible) {
    return "a value this large often comes from uninitialized memory, or from a NaN or an "
           "infinity cast to an integer.";
  }
  if (bounds.role == Role::kLabel && is_one_value && value != bounds.size &&
      (value == kWhite || value == -1 || value == -100)) {
    return hint_for_marker(bounds, value);
  }
  if (bounds.role == Role::kLabel && bounds.size <= 2 && value > 0 && report.highest == kWhite) {
    return "if this is a mask of 0 and 255 that was resized or saved as a JPEG, take `mask > 127`.";
  }
  if (bounds.role == Role::kToken && value >= bounds.size) {
    return hint_for_table(call.site.module_path(), report.highest + 1);
  }
  if (value == bounds.size) return hint_at_the_end(call, bounds, is_one_value);
  if (bounds.negatives == Negatives::kReject && report.highest < 0) {
    return "negative indices do not count from the end in this op. If they mark padding, mask "
           "them out first.";
  }
  return "";
}

}  // namespace surefoot::backend
