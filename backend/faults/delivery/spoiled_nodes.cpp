#include "backend/faults/delivery/spoiled_nodes.h"

#include <ATen/SequenceNumber.h>
#include <ATen/record_function.h>
#include <torch/csrc/autograd/function.h>

#include <algorithm>
#include <deque>
#include <unordered_set>

#include "backend/faults/site/python_package.h"

namespace surefoot::backend {
namespace {

using torch::autograd::Node;

// A graph seldom outlives a few backward passes, or a few other faults.
constexpr int kPassesWatched = 16;
constexpr size_t kFaultsKept = 16;

struct SpoiledRange {
  uint64_t begin;
  uint64_t end;
  Fault fault;
  int passes_left = kPassesWatched;
};

thread_local std::deque<SpoiledRange> spoiled_ranges;

const SpoiledRange* range_of(const Node& node) {
  // Each thread numbers its nodes from 0.
  if (node.thread_id() != at::RecordFunction::currentThreadId()) return nullptr;
  const auto range = std::ranges::find_if(spoiled_ranges, [&](const SpoiledRange& each) {
    return each.begin <= node.sequence_nr() && node.sequence_nr() < each.end;
  });
  // Autocast keeps its casts of the weights for later batches. A cast of a bad result is found by
  // the node that it leads to.
  return range == spoiled_ranges.end() || node.name() == "ToCopyBackward0" ? nullptr : &*range;
}

const SpoiledRange* find_spoiled(at::TensorList roots) {
  std::vector<const Node*> unvisited;
  std::unordered_set<const Node*> seen{nullptr};
  const auto reach = [&](const Node* node) {
    if (seen.insert(node).second) unvisited.push_back(node);
  };
  for (const at::Tensor& root : roots) reach(root.grad_fn().get());
  while (!unvisited.empty()) {
    const Node& node = *unvisited.back();
    unvisited.pop_back();
    if (const SpoiledRange* range = range_of(node)) return range;
    for (const auto& edge : node.next_edges()) reach(edge.function.get());
  }
  return nullptr;
}

}  // namespace

void spoil_nodes(uint64_t first_node, const Fault& fault) {
  const uint64_t end = at::sequence_number::peek();
  if (first_node >= end) return;
  if (spoiled_ranges.size() == kFaultsKept) spoiled_ranges.pop_front();
  spoiled_ranges.push_back({first_node, end, fault});
}

void refuse_spoiled_graph(at::TensorList roots) {
  std::erase_if(spoiled_ranges, [](const SpoiledRange& range) { return range.passes_left == 0; });
  if (spoiled_ranges.empty()) return;
  for (SpoiledRange& range : spoiled_ranges) --range.passes_left;
  const SpoiledRange* range = find_spoiled(roots);
  if (range == nullptr) return;
  Fault fault = range->fault;
  fault.message +=
      "\n  note: this was raised and caught before, but the backward pass would use that call's "
      "result. Skip the batch.";
  raise(fault, Timing::kLate);
}

}  // namespace surefoot::backend
