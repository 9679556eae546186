#pragma once

#include <driver_types.h>

#include <sstream>
#include <stdexcept>
#include <string>

namespace surefoot::simulator {

// A failure with its CUDA error code. One thrown by queued work becomes the sticky error; one
// thrown by an API call is that call's result. A message, if there is one, is printed.
struct Error : std::runtime_error {
  explicit Error(cudaError_t code, const std::string& message = "")
      : std::runtime_error(message), code(code) {}

  cudaError_t code;
};

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

}  // namespace surefoot::simulator
