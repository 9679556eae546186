#pragma once

#include <string>

namespace surefoot::simulator {

// The newest PTX that runs, whatever the card: stock PyTorch has only compute_120.
constexpr int kNewestArchitecture = 120;

// The newest PTX that can run, from the wrapper given to __cudaRegisterFatBinary. Empty
// if there is none.
std::string extract_ptx(const void* wrapper);

// The newest machine code up to an H100's, from the same wrapper. Empty if there is none.
std::string extract_cubin(const void* wrapper);

}  // namespace surefoot::simulator
