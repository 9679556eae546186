#include <gtest/gtest.h>

#include <random>
#include <vector>

#include "kernels/common/alignment.h"
#include "kernels/common/fast_divisor.h"

namespace surefoot::kernels {
namespace {

TEST(FastDivisor, AgreesWithDivisionUpToTheNarrowLimit) {
  std::vector<uint32_t> values = {1,        2, 3, 7, 641, 65535, 65536, 1U << 30, INT32_MAX - 1,
                                  INT32_MAX};
  std::mt19937 random(1);
  for (int i = 0; i < 300; ++i) values.push_back((random() >> (1 + i % 31)) | 1);
  for (const uint32_t divisor : values) {
    const FastDivisor fast(divisor);
    for (const uint32_t value : values) {
      for (const uint32_t dividend : {value, value - 1, value / divisor * divisor}) {
        const DivMod<uint32_t> result = fast.divmod(dividend);
        ASSERT_EQ(result.quotient, dividend / divisor) << dividend << " / " << divisor;
        ASSERT_EQ(result.remainder, dividend % divisor);
      }
    }
  }
}

TEST(FastDivisor, DividesWideValues) {
  const DivMod<uint64_t> result = FastDivisor(int64_t{3} << 32).divmod((uint64_t{7} << 32) + 5);
  EXPECT_EQ(result.quotient, 2U);
  EXPECT_EQ(result.remainder, (uint64_t{1} << 32) + 5);
}

TEST(Alignment, TakesTheWidestWordThatDividesEverything) {
  alignas(64) const char buffer[64] = {};
  EXPECT_EQ(word_bytes_of(&buffer[0], 4096, 0), 16);
  EXPECT_EQ(word_bytes_of(&buffer[8], 4096), 8);
  EXPECT_EQ(word_bytes_of(&buffer[0], 36), 4);
  EXPECT_EQ(word_bytes_of(&buffer[4], 514), 2);
  EXPECT_EQ(word_bytes_of(&buffer[1], 16), 1);
}

}  // namespace
}  // namespace surefoot::kernels
