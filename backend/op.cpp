#include "backend/op.h"

#include "surefoot/surefoot.h"

namespace surefoot {
namespace {

std::atomic<const backend::Op*> newest_op{nullptr};

}  // namespace

backend::Op::Op(const char* name, std::string_view overload)
    : name(name), overload(overload), next(newest_op.load()) {
  while (!newest_op.compare_exchange_weak(next, this)) {
  }
}

std::map<std::string, OpStats> stats() {
  std::map<std::string, OpStats> result;
  for (const backend::Op* op = newest_op.load(); op != nullptr; op = op->next) {
    if (op->ours == 0 && op->stock == 0) continue;
    std::string name = op->name;
    if (!op->overload.empty()) name.append(".").append(op->overload);
    result[name].surefoot += op->ours;
    result[name].stock += op->stock;
  }
  return result;
}

}  // namespace surefoot
