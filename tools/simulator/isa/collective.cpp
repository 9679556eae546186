// Instructions in which the threads of a warp or a block meet. A lane first publishes its value in
// an exchange register, because the others may be at another copy of the instruction.
#include <algorithm>
#include <bit>
#include <functional>

#include "isa/instruction_set.h"
#include "machine/block.h"

namespace surefoot::simulator {
namespace {

Use publish(Emitter& e, Value value, Type type) {
  e.copy(e.exchange(type), value, type);
  return input(e.exchange(type), type);
}

// The `p` of `d|p`.
Use second_result(const Statement& s) {
  const std::vector<Value>& results = s.argument(0).values;
  return result(results.size() > 1 ? results[1] : Value::sink(), Type::kPredicate);
}

// Operand 0 of a collective is the mask of the lanes that take part.
void emit_collective(Emitter& e, Statement& s, Handler handler, std::initializer_list<Use> uses) {
  if (!s.take("sync")) throw Unsupported();
  e.emit(handler, uses).flow = Flow::kCollective;
}

Row<LaneMask> members_of(const Warp& warp, const Instruction& instruction) {
  Row<LaneMask> members = warp.row<uint32_t>(instruction.operands[0]);
  for (LaneMask& mask : members) mask &= warp.live();
  return members;
}

template <size_t kSize>
Handler choose(int position, const std::array<Handler, kSize>& handlers) {
  if (position < 0) throw Unsupported();
  return handlers.at(position);
}

enum class Shuffle { kUp, kDown, kButterfly, kIndex };

template <Shuffle kMode>
void run_shuffle(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const auto& operands = instruction.operands;
  const Input<uint32_t> values(warp, operands[3]);
  const Input<int32_t> selectors(warp, operands[4]);
  const Input<int32_t> shapes(warp, operands[5]);
  Row<int32_t> sources;
  LaneMask in_range = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int selector = selectors[lane] & 31;
    const int segment = shapes[lane] >> 8 & 31;
    const int bound = (lane & segment) | (shapes[lane] & 31 & ~segment);
    int source = (lane & segment) | (selector & ~segment);
    if (kMode == Shuffle::kUp) source = lane - selector;
    if (kMode == Shuffle::kDown) source = lane + selector;
    if (kMode == Shuffle::kButterfly) source = lane ^ selector;
    const bool valid = kMode == Shuffle::kUp ? source >= bound : source <= bound;
    sources[lane] = valid ? source : lane;
    in_range |= kLaneBits[lane] & (LaneMask{0} - LaneMask{valid});
  }
  write_lanes(warp, operands[1], lanes, [&](int lane) { return values[sources[lane]]; });
  write_predicate(warp, operands[2], lanes, in_range);
}

void shuffle(Emitter& e, Statement& s) {
  const Handler handler =
      choose<4>(s.take_one_of({"up", "down", "bfly", "idx"}),
                {run_shuffle<Shuffle::kUp>, run_shuffle<Shuffle::kDown>,
                 run_shuffle<Shuffle::kButterfly>, run_shuffle<Shuffle::kIndex>});
  emit_collective(e, s, handler,
                  {input(s[4]), result(s.argument(0).values[0]), second_result(s),
                   publish(e, s[1], Type::kU32), input(s[2]), input(s[3])});
}

template <class Verdict>
void run_vote(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const Row<LaneMask> members = members_of(warp, instruction);
  const LaneMask votes = warp.predicate(instruction.operands[2]);
  write_lanes(warp, instruction.operands[1], lanes,
              [&](int lane) { return Verdict{}(votes & members[lane], members[lane]); });
}

using Ballot = decltype([](LaneMask ayes, LaneMask) { return ayes; });
using All = decltype([](LaneMask ayes, LaneMask voters) { return ayes == voters; });
using Any = decltype([](LaneMask ayes, LaneMask) { return ayes != 0; });
using Uniform =
    decltype([](LaneMask ayes, LaneMask voters) { return ayes == 0 || ayes == voters; });

void vote(Emitter& e, Statement& s) {
  const Handler handler =
      choose<4>(s.take_one_of({"ballot", "all", "any", "uni"}),
                {run_vote<Ballot>, run_vote<All>, run_vote<Any>, run_vote<Uniform>});
  emit_collective(e, s, handler,
                  {input(s[2]), result(s[0], s.type()), publish(e, s[1], Type::kPredicate)});
}

// A guess: NVIDIA gives no rate. `match.any` is taken to find one distinct value at a time.
constexpr int kInstructionsPerMatchedValue = 3;

template <class T, bool kAll>
void run_match(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const Row<LaneMask> members = members_of(warp, instruction);
  const Input<T> values(warp, instruction.operands[3]);
  Row<LaneMask> equal{};
  for (int other = 0; other < kWarpSize; ++other) {
    for (int lane = 0; lane < kWarpSize; ++lane) {
      equal[lane] |= LaneMask{values[lane] == values[other]} << other;
    }
  }
  if constexpr (!kAll) {
    int distinct = 0;
    for (LaneMask rest = lanes; rest != 0; rest &= ~equal[std::countr_zero(rest)]) ++distinct;
    warp.add_instructions(distinct * kInstructionsPerMatchedValue * (sizeof(T) == 8 ? 2 : 1) - 1);
  }
  const auto unanimous = [&](int lane) { return (members[lane] & ~equal[lane]) == 0; };
  write_lanes(warp, instruction.operands[1], lanes,
              [&](int lane) { return kAll && !unanimous(lane) ? 0 : equal[lane] & members[lane]; });
  write_lanes(warp, instruction.operands[2], lanes, unanimous);
}

void match(Emitter& e, Statement& s) {
  with_cell(s.type(), [&]<class T>(T) {
    emit_collective(
        e, s, choose<2>(s.take_one_of({"any", "all"}), {run_match<T, false>, run_match<T, true>}),
        {input(s[2]), result(s.argument(0).values[0]), second_result(s),
         publish(e, s[1], s.type())});
  });
}

template <class T, class Combine>
void run_reduce(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const Row<LaneMask> members = members_of(warp, instruction);
  const Input<T> values(warp, instruction.operands[2]);
  while (lanes != 0) {
    const int leader = std::countr_zero(lanes);
    T total = values[leader];
    for_each_lane(members[leader] & ~kLaneBits[leader],
                  [&](int lane) { total = Combine{}(total, values[lane]); });
    const LaneMask group = lanes & (members[leader] | kLaneBits[leader]);
    write_lanes(warp, instruction.operands[1], group, [&](int) { return total; });
    lanes &= ~group;
  }
}

using Minimum = decltype([](auto a, auto b) { return std::min(a, b); });
using Maximum = decltype([](auto a, auto b) { return std::max(a, b); });

void reduce(Emitter& e, Statement& s) {
  with_type<uint32_t, int32_t>(s.type(), [&]<class T>(T) {
    const Handler handler =
        choose<6>(s.take_one_of({"min", "max", "add", "and", "or", "xor"}),
                  {run_reduce<T, Minimum>, run_reduce<T, Maximum>,
                   run_reduce<uint32_t, std::plus<>>, run_reduce<uint32_t, std::bit_and<>>,
                   run_reduce<uint32_t, std::bit_or<>>, run_reduce<uint32_t, std::bit_xor<>>});
    emit_collective(e, s, handler, {input(s[2]), result(s[0]), publish(e, s[1], Type::kU32)});
  });
}

void run_elect(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  const Row<LaneMask> members = members_of(warp, instruction);
  const auto leader = [&](int lane) { return std::countr_zero(members[lane]); };
  write_lanes(warp, instruction.operands[1], lanes, leader);
  write_lanes(warp, instruction.operands[2], lanes, [&](int lane) { return leader(lane) == lane; });
}

void elect(Emitter& e, Statement& s) {
  emit_collective(e, s, run_elect,
                  {input(s[1]), result(s.argument(0).values[0]), second_result(s)});
}

void run_active_mask(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  write_lanes(warp, instruction.operands[0], lanes, [&](int) { return lanes; });
}

void active_mask(Emitter& e, Statement& s) { e.emit(run_active_mask, {result(s[0])}); }

template <class Verdict>
void run_barrier_vote(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  write_lanes(warp, instruction.operands[2], lanes,
              [&](int) { return Verdict{}(warp.tally.ayes, warp.tally.voters); });
}

void run_warp_barrier(Warp& warp, const Instruction& instruction, LaneMask lanes) {
  if (auto& races = warp.block.races) {
    races->pass_warp_barrier(warp, lanes, warp.row<uint32_t>(instruction.operands[0]));
  }
}

void barrier(Emitter& e, Statement& s) {
  s.ignore({"cta", "aligned"});
  if (s.take("warp")) {
    emit_collective(e, s, run_warp_barrier, {input(s[0])});
  } else if (s.take("red")) {
    const Handler handler =
        choose<3>(s.take_one_of({"popc", "and", "or"}),
                  {run_barrier_vote<Ballot>, run_barrier_vote<All>, run_barrier_vote<Any>});
    const Value num_threads = s.arguments.size() > 3 ? s[2] : Value(0);
    publish(e, s[s.arguments.size() - 1], Type::kPredicate);
    e.emit(handler, {input(s[1]), input(num_threads), result(s[0], s.type())}).flow =
        Flow::kBarrier;
  } else {
    const int kind = s.take_one_of({"sync", "arrive"});
    if (kind < 0) throw Unsupported();
    const Value num_threads = s.arguments.size() > 1 ? s[1] : Value(0);
    e.emit(do_nothing, {input(s[0]), input(num_threads)}).flow =
        kind == 0 ? Flow::kBarrier : Flow::kArrive;
  }
}

}  // namespace

OpcodeTable collective_opcodes() {
  return {{"activemask", active_mask},
          {"bar", barrier},
          {"barrier", barrier},
          {"elect", elect},
          {"match", match},
          {"redux", reduce},
          {"shfl", shuffle},
          {"vote", vote}};
}

}  // namespace surefoot::simulator
