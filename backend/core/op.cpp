#include "backend/core/op.h"

namespace surefoot {
namespace backend {
namespace {

std::atomic<Op*> newest_op{nullptr};

}  // namespace

Op::Op(const char* name, std::string_view overload)
    : name(name), overload(overload), group(OpGroup::of(name)), next(newest_op.load()) {
  while (!newest_op.compare_exchange_weak(next, this)) {
  }
}

Op* Op::newest() { return newest_op.load(); }

std::map<std::string, OpStats> read_stats(bool reset) {
  const auto read = [&](std::atomic<int64_t>& count) {
    return reset ? count.exchange(0) : count.load();
  };
  std::map<std::string, OpStats> result;
  for (Op* op = Op::newest(); op != nullptr; op = op->next) {
    if (op->ours == 0 && op->stock == 0) continue;
    std::string name = op->name;
    if (!op->overload.empty()) name.append(".").append(op->overload);
    result[name].surefoot += read(op->ours);
    result[name].stock += read(op->stock);
  }
  return result;
}

}  // namespace backend

std::map<std::string, OpStats> stats() { return backend::read_stats(/*reset=*/false); }

void reset_stats() { backend::read_stats(/*reset=*/true); }

}  // namespace surefoot
