// Moves between registers, and addresses between state spaces.
#include "isa/instruction_set.h"

namespace surefoot::simulator {
namespace {

template <class Whole, class Part>
void emit_pack(Emitter& e, Value whole, const std::vector<Value>& parts) {
  constexpr int kBits = 8 * sizeof(Part);
  if constexpr (sizeof(Whole) == 2 * sizeof(Part)) {
    e.compute([](Part low, Part high) { return static_cast<Whole>(Whole{high} << kBits | low); },
              whole, parts[0], parts[1]);
  } else if constexpr (sizeof(Whole) == 4 * sizeof(Part)) {
    const auto pack = [](Part a, Part b, Part c, Part d) -> Whole {
      return Whole{d} << 3 * kBits | Whole{c} << 2 * kBits | Whole{b} << kBits | a;
    };
    e.compute(pack, whole, parts[0], parts[1], parts[2], parts[3]);
  } else {
    throw Unsupported();
  }
}

void pack(Emitter& e, Statement& s) {
  const std::vector<Value>& parts = s.argument(1).values;
  const size_t part_bytes = bytes_of(s.type()) / parts.size();
  if (parts.size() != 2 && parts.size() != 4) throw Unsupported();
  with_type<uint16_t, uint32_t, uint64_t>(s.type(), [&]<class Whole>(Whole) {
    if (part_bytes == 4) {
      emit_pack<Whole, uint32_t>(e, s[0], parts);
    } else if (part_bytes == 2) {
      emit_pack<Whole, uint16_t>(e, s[0], parts);
    } else {
      emit_pack<Whole, uint8_t>(e, s[0], parts);
    }
  });
}

void unpack(Emitter& e, Statement& s) {
  const std::vector<Value>& parts = s.argument(0).values;
  const size_t part_bits = 8 * bytes_of(s.type()) / parts.size();
  with_cell(s.type(), [&]<class Whole>(Whole) {
    for (size_t i = 0; i < parts.size(); ++i) {
      if (parts[i].kind == Value::Kind::kSink) continue;
      e.compute([](Whole whole, Whole shift) { return static_cast<uint32_t>(whole >> shift); },
                parts[i], s[1], i * part_bits);
    }
  });
}

void move(Emitter& e, Statement& s) {
  if (s.argument(0).values.size() > 1) {
    unpack(e, s);
  } else if (s.argument(1).values.size() > 1) {
    pack(e, s);
  } else {
    e.copy(s[0], s[1], s.type());
  }
}

// Global, constant and parameter addresses are generic already.
void convert_address(Emitter& e, Statement& s) {
  const bool from_generic = s.take("to");
  if (s.take_one_of({"global", "const", "param", "param::entry"}) >= 0) {
    e.copy(s[0], s[1], s.type());
    return;
  }
  const int space = s.take_one_of({"local", "shared", "shared::cta"});
  if (space < 0) throw Unsupported();
  const uint64_t window = space == 0 ? kLocalWindow : kSharedWindow;
  e.compute([](uint64_t offset, uint64_t base) { return to_generic(offset, base); }, s[0], s[1],
            from_generic ? 0 : window);
}

void is_in_space(Emitter& e, Statement& s) {
  constexpr std::array kWindows{kLocalWindow, kSharedWindow, kSharedWindow, kParameterWindow};
  if (s.take("global")) {
    e.compute(s, [](uint64_t address) {
      return !in_window(address, kSharedWindow) && !in_window(address, kLocalWindow);
    });
    return;
  }
  const int space = s.take_one_of({"local", "shared", "shared::cta", "param"});
  if (space < 0) throw Unsupported();
  e.compute([](uint64_t address, uint64_t window) { return in_window(address, window); }, s[0],
            s[1], kWindows[space]);
}

}  // namespace

OpcodeTable move_opcodes() {
  return {{"cvta", convert_address}, {"isspacep", is_in_space}, {"mov", move}};
}

}  // namespace surefoot::simulator
