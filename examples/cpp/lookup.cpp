// Looks up rows on Surefoot's kernels, catches a bad index, and goes on using CUDA.

#include <ATen/core/Tensor.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/tensor.h>
#include <surefoot/surefoot.h>

#include <iostream>

int main() try {
  const at::Tensor table = at::randn({10, 4});
  const at::Tensor on_cuda = table.cuda();
  const surefoot::Guard guard;

  try {
    on_cuda.index_select(0, at::tensor({3, 10}).cuda());
  } catch (const c10::IndexError& error) {
    std::cout << error.what_without_backtrace() << "\n";
  }

  const at::Tensor rows = at::tensor({3, 9});
  const bool agrees = on_cuda.index_select(0, rows.cuda()).cpu().equal(table.index_select(0, rows));
  std::cout << "calls on Surefoot's kernels: " << surefoot::stats()["aten::index_select"].surefoot
            << "\n";
  return agrees ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
