#include "backend/check/on_host.h"

#include <algorithm>
#include <bit>

namespace surefoot::backend {
namespace {

void note_bad(kernels::FaultReport& report, int64_t position, int64_t value) {
  if (report.count++ != 0) return;
  report.first_position = position;
  report.first_value = value;
}

void raise_if_bad(CallInfo& call, const kernels::FaultReport& report) {
  if (report.count == 0) return;
  call.site = CallSite::here();
  raise(describe(call, report));
}

}  // namespace

void check_on_host(CallInfo call, const Tensor& values,
                   const kernels::preconditions::ElementRule& test,
                   const kernels::preconditions::RuledColumns& columns) {
  kernels::FaultReport report{};
  const auto scan = [&]<class T>(T) {
    const Tensor wide = values.detach().to(c10::CppTypeToScalarType<T>::value).contiguous();
    const T* data = wide.const_data_ptr<T>();
    for (int64_t i = 0; i < wide.numel(); ++i) {
      if (!test.holds(data[i]) && columns.includes(i))
        note_bad(report, i, std::bit_cast<int64_t>(data[i]));
    }
    for (int64_t i = 0; report.count != 0 && i < wide.numel(); ++i) {
      report.fingerprint += kernels::fingerprint_of(std::bit_cast<int64_t>(data[i]));
    }
  };
  values.is_floating_point() ? scan(double{}) : scan(int64_t{});
  raise_if_bad(call, report);
}

void check_on_host(CallInfo call, const Tensor& values,
                   const kernels::preconditions::RowRule& test) {
  constexpr double kLargest = 0x1p63 - 0x1p10;  // of the doubles that fit an int64_t
  const Tensor wide = values.to(at::kLong).contiguous();
  const int64_t length = wide.size(-1);
  kernels::FaultReport elements{.list = 0};
  kernels::FaultReport sums{.list = 1};
  for (int64_t r = 0; r < wide.numel() / length; ++r) {
    const int64_t* row = wide.const_data_ptr<int64_t>() + r * length;
    double sum = 0;
    for (int64_t column = 0; column < length; ++column) {
      sum += static_cast<double>(row[column]);
      if (!test.admits(row[column], row[std::max<int64_t>(column - 1, 0)], column, length)) {
        note_bad(elements, r * length + column, row[column]);
      }
    }
    if (!test.sum.holds(sum)) {
      note_bad(sums, r, static_cast<int64_t>(std::clamp(sum, -kLargest, kLargest)));
    }
  }
  raise_if_bad(call, elements);
  raise_if_bad(call, sums);
}

}  // namespace surefoot::backend
