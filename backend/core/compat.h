// Everything that differs between the supported versions of PyTorch.
#pragma once

#include <ATen/core/Tensor.h>
#include <torch/version.h>

#include <cctype>
#include <string>
#include <string_view>

#define SUREFOOT_TORCH_FROM(major, minor) \
  (TORCH_VERSION_MAJOR * 100 + TORCH_VERSION_MINOR >= (major) * 100 + (minor))

#define SUREFOOT_HAS_GROUPED_MM SUREFOOT_TORCH_FROM(2, 8)

#if SUREFOOT_TORCH_FROM(2, 13)  // which removed named tensors
#define SUREFOOT_DIMNAMES_PARAMETER
#define SUREFOOT_HAS_NAMES(tensor) false
#else
#define SUREFOOT_DIMNAMES_PARAMETER , at::DimnameList
#define SUREFOOT_HAS_NAMES(tensor) (tensor).has_names()
#endif

// The tag of an op that takes any layout, so that Inductor copies nothing for it.
#if SUREFOOT_TORCH_FROM(2, 5)
#define SUREFOOT_ANY_LAYOUT at::Tag::flexible_layout
#else
#define SUREFOOT_ANY_LAYOUT
#endif

namespace surefoot {

// What the dispatcher passes for a `str`.
#if SUREFOOT_TORCH_FROM(2, 6)
using SchemaString = std::string_view;
#else
using SchemaString = c10::string_view;
#endif

inline std::string_view view_of(SchemaString text) { return {text.data(), text.size()}; }

// Ends a list of pad_sequence's parameters or arguments. Where the op has no `padding_side`, a
// constant takes its name.
#if SUREFOOT_TORCH_FROM(2, 5)
#define SUREFOOT_AND_PADDING_SIDE(type) , type padding_side
#else
#define SUREFOOT_AND_PADDING_SIDE(type)
inline constexpr SchemaString padding_side = "right";
#endif

}  // namespace surefoot

namespace surefoot::backend {

// Whether take_along_dim counts a negative index from the end, or refuses it.
inline constexpr bool kAlongDimWraps = SUREFOOT_TORCH_FROM(2, 10);

// What `cat` throws for an `out=` of too low a type.
#if SUREFOOT_TORCH_FROM(2, 9)
using CatCastError = c10::TypeError;
#else
using CatCastError = c10::Error;
#endif

inline bool has_names([[maybe_unused]] const at::Tensor& tensor) {
  return SUREFOOT_HAS_NAMES(tensor);
}

// As Python spells it, without "torch.".
inline std::string dtype_name(at::ScalarType dtype) {
#if SUREFOOT_TORCH_FROM(2, 5)
  return std::string(c10::getDtypeNames(dtype).first);
#else
  switch (dtype) {
    case at::kByte:
      return "uint8";
    case at::kChar:
      return "int8";
    case at::kShort:
      return "int16";
    case at::kInt:
      return "int32";
    case at::kLong:
      return "int64";
    case at::kHalf:
      return "float16";
    case at::kFloat:
      return "float32";
    case at::kDouble:
      return "float64";
    case at::kComplexHalf:
      return "complex32";
    case at::kComplexFloat:
      return "complex64";
    case at::kComplexDouble:
      return "complex128";
    default:
      break;
  }
  std::string name = c10::toString(dtype);
  for (char& letter : name) letter = static_cast<char>(std::tolower(letter));
  return name;
#endif
}

}  // namespace surefoot::backend
