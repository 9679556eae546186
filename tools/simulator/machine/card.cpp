#include "machine/card.h"

#include <algorithm>
#include <cctype>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "machine/program.h"

namespace surefoot::simulator {
namespace {

// The first is the default.
constexpr Card kCards[] = {
#include "cards.inc"
};

std::string letters_and_digits(std::string_view name) {
  std::string plain;
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0) plain += static_cast<char>(std::tolower(letter));
  }
  return plain;
}

const Card& card_named(const char* name) {
  if (name == nullptr || *name == '\0') return kCards[0];
  std::string known;
  for (const Card& each : kCards) {
    if (letters_and_digits(each.name) == letters_and_digits(name)) return each;
    known += (known.empty() ? "" : ", ") + std::string(each.name);
  }
  std::fprintf(stderr, "surefoot simulator: SUREFOOT_SIM_CARD is `%s`, but must be one of %s\n",
               name, known.c_str());
  std::_Exit(EXIT_FAILURE);
}

}  // namespace

int Card::occupancy(size_t block_threads, size_t shared_bytes) const {
  const size_t taken_bytes = std::max<size_t>(1, shared_bytes + 1024 * reserved_shared_kib);
  return static_cast<int>(
      std::min({static_cast<size_t>(blocks), threads / round_up(block_threads, kWarpSize),
                1024 * shared_kib / taken_bytes}));
}

const Card& card() {
  static const Card& chosen = card_named(std::getenv("SUREFOOT_SIM_CARD"));
  return chosen;
}

}  // namespace surefoot::simulator
