#include <ATen/ops/argmax.h>
#include <ATen/ops/div.h>
#include <ATen/ops/topk.h>

#include <cmath>
#include <limits>

#include "backend/preconditions/rules.h"

namespace surefoot::backend::rules {
namespace {

constexpr Wording kProbabilityWords{"probabilities must be between 0 and 1"};
constexpr ElementRule kProbabilities{&kProbabilityWords, {.reals = {0, 1}}};

constexpr Wording kRateWords{"invalid Poisson rate: rates must be 0 or more"};
constexpr ElementRule kRates{&kRateWords, {.reals = {0, plans::kInfinity}}};

constexpr Wording kCountWords{"counts must be numbers"};
constexpr ElementRule kCounts{&kCountWords, {.reals = {-plans::kInfinity, plans::kInfinity}}};

constexpr Wording kWeightWords{
    "probability tensor contains either `inf`, `nan` or element < 0: weights must be finite and "
    "not negative",
    "the weights in row {row} add up to {sum}, which can overflow their type when several samples "
    "are drawn with replacement. Scale them down, or use a wider type",
    "invalid multinomial distribution (sum of probabilities <= 0): every weight in row {row} is 0"};

// Stock adds a row up in the row's own type: each of 1,024 threads its share, and then a tree joins
// them. No sum below this overflows, even if every addition rounds up.
template <class T>
double largest_safe_sum(int64_t categories) {
  const double rounding = 1 + static_cast<double>(std::numeric_limits<T>::epsilon()) / 2;
  const double share = std::pow(rounding, kernels::ceil_div<int64_t>(categories, 1024) - 1);
  const double tree = std::pow(rounding, std::min(std::ceil(std::log2(categories)), 10.0));
  // However long a share is, no addition errs by more than its term.
  return static_cast<double>(std::numeric_limits<T>::max()) / std::min(share, 2.0) / tree;
}

double largest_safe_sum(const Tensor& weights) {
  switch (weights.scalar_type()) {
    case at::kHalf:
      return largest_safe_sum<at::Half>(weights.size(-1));
    case at::kBFloat16:
      return largest_safe_sum<at::BFloat16>(weights.size(-1));
    case at::kFloat:
      return largest_safe_sum<float>(weights.size(-1));
    default:
      return largest_safe_sum<double>(weights.size(-1));
  }
}

// A bad row becomes one whose first sample is 0.
RowRule weights_rule(double largest_sum) {
  using Limits = std::numeric_limits<double>;
  return {&kWeightWords,
          {.elements = {.reals = {0, Limits::max()}},
           .sum = {Limits::denorm_min(), largest_sum},
           .first_stand_in = 1}};
}

// If not, stock refuses the call before it looks at a weight, and its reason is the better one.
bool can_sample(const Call& call, const Tensor& weights, int64_t samples, bool replacement) {
  constexpr int64_t kMostCategories = int64_t{1} << std::numeric_limits<float>::digits;
  if (!weights.is_floating_point() || weights.dim() == 0 || weights.dim() > 2) return false;
  if (call.outputs.form() == Form::kOut && call.outputs[0].scalar_type() != at::kLong) return false;
  const int64_t categories = weights.size(-1);
  return samples > 0 && (replacement || samples <= categories) && categories <= kMostCategories &&
         weights.numel() != 0;
}

// The winners of a race of exponential clocks. These are the three ops with which stock ends, so a
// seed gives its samples, without the ten launches of its own assertions.
Tensor race(const Call& call, const Tensor& weights, int64_t samples,
            const std::optional<at::Generator>& generator) {
  Tensor scores = call.device.allocate_like(weights).exponential_(1, generator);
  at::div_out(scores, weights, scores);
  return samples == 1 ? at::argmax(scores, -1, true) : std::get<1>(at::topk(scores, samples));
}

}  // namespace

// With a count of NaN, stock's loop never ends, on either device.
void binomial(StockCall& call) { check(call, call.tensor("count"), kCounts); }

// On the CPU, stock refuses bad probabilities, rates and weights itself.

void bernoulli(StockCall& call) {
  Tensor& p = call.tensor(call.has("p") ? "p" : "self");
  p = p.to(call.device.id());  // stock takes it on any device
  if (!call.device.is_cpu() && call.tensor("self").numel() != 0) check(call, p, kProbabilities);
}

void poisson(StockCall& call) {
  if (!call.device.is_cpu()) check(call, call.tensor("self"), kRates);
}

void multinomial(StockCall& call) {
  Tensor& weights = call.tensor("self");
  const int64_t samples = call["num_samples"].toInt();
  const bool replacement = call["replacement"].toBool();
  if (call.device.is_cpu() || !can_sample(call, weights, samples, replacement)) return;
  call.ignores_out_strides = true;
  const bool is_race = !replacement || samples == 1;  // which needs no sum
  check(call, weights, weights_rule(is_race ? plans::kInfinity : largest_safe_sum(weights)));
  // Which type holds the clocks of narrower weights is left to stock.
  if (is_race && weights.element_size() >= 4 && call.outputs.form() == Form::kFunctional) {
    call.results = {race(call, weights, samples, call["generator"].toOptional<at::Generator>())};
  }
}

}  // namespace surefoot::backend::rules
