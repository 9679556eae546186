#include "backend/core/kernel_choice.h"

#include <torch/csrc/autograd/functions/tensor.h>

#include <array>
#include <cstdlib>
#include <sstream>
#include <string>

#include "backend/core/op.h"
#include "backend/core/words.h"

namespace surefoot::backend {
namespace {

constexpr auto kGroups = std::to_array<OpGroup>({
    {"embedding", "indexing"},
    {"embedding_bag", "indexing"},
    {"embedding_renorm", "indexing"},
    {"gather", "indexing"},
    {"index", "indexing"},
    {"index_add", "indexing"},
    {"index_copy", "indexing"},
    {"index_fill", "indexing"},
    {"index_put", "indexing"},
    {"index_reduce", "indexing"},
    {"index_select", "indexing"},
    {"masked_scatter", "indexing"},
    {"masked_select", "indexing"},
    {"nll_loss", "indexing"},
    {"one_hot", "indexing"},
    {"put", "indexing"},
    {"scatter", "indexing"},
    {"scatter_add", "indexing"},
    {"scatter_reduce", "indexing"},
    {"take", "indexing"},
    {"take_along_dim", "indexing"},
    {"cat", "stacking"},
    {"pad_sequence", "stacking"},
    {"stack", "stacking"},
    {"clone", "copies"},
    {"constant_pad_nd", "copies"},
    {"reflection_pad", "copies"},
    {"replication_pad", "copies"},
    {"roll", "copies"},
    {"adaptive_avg_pool2d", "pooling"},
    {"adaptive_avg_pool3d", "pooling"},
    {"adaptive_max_pool2d", "pooling"},
    {"adaptive_max_pool3d", "pooling"},
    {"avg_pool2d", "pooling"},
    {"avg_pool3d", "pooling"},
    {"max_pool2d", "pooling"},
    {"max_pool3d", "pooling"},
    {"mean", "pooling"},
    {"upsample_bicubic2d", "resampling"},
    {"upsample_bilinear2d", "resampling"},
    {"upsample_linear1d", "resampling"},
    {"upsample_nearest", "resampling"},
    {"upsample_trilinear3d", "resampling"},
    {"binary_cross_entropy", "losses"},
    {"cross_entropy", "losses"},
});
static_assert(kGroups.size() <= 64);

uint64_t bit_of(const OpGroup* group) {
  return group != nullptr ? uint64_t{1} << (group - kGroups.data()) : 0;
}

// "aten::index_add_.out" gives "indexadd".
std::string op_letters(std::string_view name) {
  const std::string letters = letters_of(name.substr(0, name.find('.')));
  return letters.starts_with("aten::") ? letters.substr(letters.rfind(':') + 1) : letters;
}

// The groups that one of the user's names stands for. None if it is unknown.
uint64_t groups_named(std::string_view name) {
  const std::string letters = op_letters(name);
  uint64_t bits = 0;
  for (const OpGroup& group : kGroups) {
    const bool is_family = letters == group.family || letters + "es" == group.family;  // "loss"
    if (letters == "all" || is_family || letters == op_letters(group.name)) {
      bits |= bit_of(&group);
    }
  }
  for (const Op* op = Op::newest(); op != nullptr; op = op->next) {  // as stats() names them
    if (letters == op_letters(op->name)) bits |= bit_of(op->group);
  }
  // Where it needs a gradient, that op is a gather.
  if ((bits & bit_of(OpGroup::of("take_along_dim"))) != 0) bits |= bit_of(OpGroup::of("gather"));
  return bits;
}

std::string list_of_names() {
  std::string list = "\n  all";
  std::string_view family;
  for (const OpGroup& group : kGroups) {
    list += family == group.family ? ", " : c10::str("\n  ", group.family, ", or any of: ");
    list += group.name;
    family = group.family;
  }
  return list;
}

// Spaces may be inside one name, or between several.
uint64_t groups_in(const std::string& item) {
  if (const uint64_t whole = groups_named(item); whole != 0) return whole;
  uint64_t bits = 0;
  std::istringstream words(item);
  for (std::string word; words >> word;) {
    const uint64_t named = groups_named(word);
    TORCH_CHECK_VALUE(named != 0, "SUREFOOT_STOCK or stock= names '", word,
                      "', but each name must be one of:", list_of_names());
    bits |= named;
  }
  return bits;
}

}  // namespace

std::atomic<uint64_t> groups_on_stock{0};

const OpGroup* OpGroup::of(std::string_view op) {
  const std::string letters = op_letters(op);
  const OpGroup* longest = nullptr;
  for (const OpGroup& group : kGroups) {  // of two names that fit, the longer comes later
    if (letters.starts_with(op_letters(group.name))) longest = &group;
  }
  return longest;
}

void choose_stock(std::string_view names) {
  uint64_t bits = 0;
  std::istringstream items{std::string(names)};
  for (std::string item; std::getline(items, item, ',');) bits |= groups_in(item);
  groups_on_stock = bits;
}

void choose_stock_from_environment() {
  const char* names = std::getenv("SUREFOOT_STOCK");
  choose_stock(names != nullptr ? names : "");
}

const OpGroup* differentiated_group() {
  auto node = torch::autograd::get_current_node();
  if (const auto* write_to_view = dynamic_cast<torch::autograd::CopySlices*>(node.get())) {
    node = write_to_view->fn;
  }
  if (node == nullptr) return nullptr;
  // A built-in op's is named as in "IndexSelectBackward0", and a custom Function's has no number.
  const std::string name = node->name();
  const bool is_built_in = !name.empty() && name.back() >= '0' && name.back() <= '9';
  return is_built_in ? OpGroup::of(name) : nullptr;
}

bool is_on_stock(const OpGroup& group, bool is_capturing) {
  // In a graph, each of stock's indexed writes would need a copy of its whole target to undo it.
  if (is_capturing && std::string_view(group.family) == "indexing") return false;
  const uint64_t bits = groups_on_stock.load(std::memory_order_relaxed);
  return (bits & bit_of(&group)) != 0 || (bits & bit_of(differentiated_group())) != 0;
}

}  // namespace surefoot::backend
