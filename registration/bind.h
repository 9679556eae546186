// Turns one op body into dispatcher kernels for its functional, in-place and out= overloads.
//
// A body takes a Call and the functional overload's arguments. It declares how each is to be
// treated by its type: see backend/core/arguments.h. A `Tensor&` is one that a check may replace.
#pragma once

#include <ATen/core/IListRef.h>
#include <torch/library.h>

#include <array>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "backend/check/checked_call.h"
#include "backend/check/device_mix.h"
#include "backend/faults/site/observer.h"

namespace surefoot::registration {

namespace ops = at::_ops;

inline constexpr c10::DispatchKeySet kBelowSurefoot(c10::DispatchKeySet::FULL_AFTER,
                                                    c10::DispatchKey::BackendSelect);

// Sparse, nested, quantized, meta and other backends' tensors all outrank these two.
inline bool is_cpu_or_cuda(c10::DispatchKeySet keys) {
  const c10::DispatchKey next = keys.highestPriorityTypeId();
  return next == c10::DispatchKey::CUDA || next == c10::DispatchKey::CPU;
}

// Where a call goes once its indices have been moved to `home`.
inline c10::DispatchKeySet key_of(c10::Device home) {
  return c10::DispatchKeySet(home.is_cpu() ? c10::DispatchKey::CPU : c10::DispatchKey::CUDA);
}

inline bool is_on() {
  return backend::current_setting() != backend::Setting::kOff && !backend::is_inside_stock;
}

// Empty unless a compiler is tracing.
inline c10::DispatchKeySet python_dispatcher_key() {
  const c10::DispatchKeySet python(c10::DispatchKey::PythonDispatcher);
  return c10::impl::tls_local_dispatch_key_set().included_ & python;
}

// For a kernel of ours at an autograd key: another device's holds what ours replaced, which is the
// same decomposition for every device. While torch.compile or torch.export traces, the Python
// dispatcher has its own there, which keeps sizes symbolic or the op whole.
inline c10::DispatchKeySet decomposition_keys() {
  return python_dispatcher_key().add(c10::DispatchKey::AutogradIPU);
}

template <class Schema>
std::string qualified_name() {
  const std::string overload = Schema::overload_name;
  return Schema::name + (overload.empty() ? "" : "." + overload);
}

namespace detail {

using at::Tensor;
using backend::Call;
using backend::CheckedCall;
using backend::Form;

template <class T, class... Candidates>
inline constexpr bool kIsOneOf = (std::is_same_v<std::remove_cvref_t<T>, Candidates> || ...);

template <class Param>
inline constexpr bool kIsIndex = kIsOneOf<Param, backend::Index, backend::Indices>;

// Calls `visit` for each tensor that an argument holds, subscript lists aside.
template <class Arg, class Visit>
void for_each_tensor(const Arg& arg, Visit&& visit) {
  if constexpr (kIsOneOf<Arg, Tensor>) {
    if (arg.defined()) visit(arg);
  } else if constexpr (kIsOneOf<Arg, std::optional<Tensor>>) {
    if (arg.has_value()) for_each_tensor(*arg, visit);
  } else if constexpr (kIsOneOf<Arg, at::ITensorListRef, at::TensorList>) {
    for (const Tensor& tensor : arg) for_each_tensor(tensor, visit);
  }
}

// These gradient ops take the input of their forward pass only for its shape, and a pipeline may
// have released its storage by then.
constexpr bool is_only_a_shape(std::string_view op, size_t position) {
  return position == 1 && op.ends_with("_backward") &&
         (op.find("_pool") != op.npos || op.find("nll_loss") != op.npos ||
          op.find("_pad") != op.npos);
}

// An argument as the body's parameter `Param` wants it. A body that takes a list of tensors checks
// their devices itself, since it can say more about them.
template <class Param, bool kIsOnlyAShape, class Arg>
decltype(auto) adapt(Call& call, const backend::ArgumentName& name, Arg& arg) {
  if constexpr (kIsIndex<Param>) {
    return backend::localize(name, call.device.id(), arg);
  } else {
    for_each_tensor(arg, [&](const Tensor& tensor) {
      const bool may_be_anywhere = !kIsOneOf<Arg, Tensor, std::optional<Tensor>> ||
                                   (kIsOneOf<Param, backend::Value> && tensor.numel() == 1);
      if (!may_be_anywhere) backend::require_device(name, call.device.id(), tensor);
      if (!kIsOnlyAShape) backend::require_storage(name, tensor);
    });
    if constexpr (kIsOneOf<Param, backend::Value> || std::is_same_v<Param, Tensor&>) {
      return std::remove_cvref_t<Param>(arg);
    } else {
      return arg;
    }
  }
}

// Tells an index where it lies, so that a check can put its copy there.
template <class Argument>
void note_place(Argument& argument) {
  if constexpr (kIsOneOf<Argument, backend::Index>) argument.argument = &argument;
  if constexpr (kIsOneOf<Argument, backend::Indices>) {
    for (backend::Index& index : argument) note_place(index);
  }
}

template <auto kBody, class Schema, class Body = decltype(kBody),
          class Signature = typename Schema::schema>
struct Kernel;

template <auto kBody, class Schema, class AnyCall, class... Params, class Result, class... Args>
struct Kernel<kBody, Schema, void (*)(AnyCall&, Params...), Result(Args...)> {
  static constexpr size_t kInputs = sizeof...(Params);
  static constexpr size_t kOuts = sizeof...(Args) - kInputs;
  static constexpr Form kForm = kOuts != 0                    ? Form::kOut
                                : std::is_reference_v<Result> ? Form::kInPlace
                                                              : Form::kFunctional;
  static inline backend::Op op{Schema::name, Schema::overload_name};

  template <size_t kIndex>
  using Param =
      std::tuple_element_t<std::min(kIndex, kInputs), std::tuple<Params..., const Tensor&>>;

  static Result entry(c10::DispatchKeySet keys, Args... args) {
    keys = keys & kBelowSurefoot;
    if (!is_on() || !is_cpu_or_cuda(keys)) return Schema::redispatch(keys, args...);
    return run(std::index_sequence_for<Args...>{}, keys, args...);
  }

  template <size_t kIndex, class Arg>
  static decltype(auto) adapt_at(Call& call, Arg& arg) {
    return adapt<Param<kIndex>, is_only_a_shape(Schema::name, kIndex)>(call, {op, kIndex}, arg);
  }

  template <size_t... kIndex>
  C10_NOINLINE static Result run(std::index_sequence<kIndex...> /*all*/, c10::DispatchKeySet keys,
                                 Args&... args) {
    std::optional<c10::Device> home;  // of the first tensor that may not be moved
    bool named = false;
    (for_each_tensor(args,
                     [&](const Tensor& tensor) {
                       if (!home && !kIsIndex<Param<kIndex>>) home = tensor.device();
                       named |= backend::has_names(tensor);
                     }),
     ...);
    if (named || !home) return Schema::redispatch(keys, args...);
    if (backend::are_calls_observed.load(std::memory_order_relaxed)) show(*home, args...);

    const auto all = std::tie(args...);
    CheckedCall call(op, kForm, *home, given_outputs(all, std::make_index_sequence<kOuts>{}));
    // Braces, so that the arguments are checked and moved in their order.
    std::tuple<decltype(adapt_at<kIndex>(call, args))...> adapted{adapt_at<kIndex>(call, args)...};
    (note_place(std::get<kIndex>(adapted)), ...);
    [&]<size_t... kInput>(std::index_sequence<kInput...>) {
      kBody(call, std::get<kInput>(adapted)...);
    }(std::make_index_sequence<kInputs>{});
    if (call.route() == Call::Route::kSurefoot) {
      call.finish();
      return results(call, all);
    }
    const auto run_stock = [&]() -> Result {
      return Schema::redispatch(key_of(*home), std::get<kIndex>(adapted)...);
    };
    if constexpr (std::is_void_v<Result>) {
      call.hand_over([&] { return run_stock(), Tensor(); });
    } else {
      return call.hand_over(run_stock);
    }
  }

  [[gnu::cold]] C10_NOINLINE static void show(c10::Device home, Args&... args) {
    torch::jit::Stack arguments;
    torch::jit::push(arguments, args...);
    backend::observe(op, home, arguments);
  }

  template <class All, size_t... kOut>
  static auto given_outputs(const All& all, std::index_sequence<kOut...> /*outs*/) {
    if constexpr (kForm == Form::kInPlace) {
      return std::array<const Tensor*, 1>{&std::get<0>(all)};
    } else {
      return std::array<const Tensor*, kOuts>{&std::get<kInputs + kOut>(all)...};
    }
  }

  template <class All>
  static Result results(Call& call, const All& all) {
    const auto result = [&]<size_t kIndex>() -> decltype(auto) {
      if constexpr (kForm == Form::kFunctional) {
        return call.outputs.take(kIndex);
      } else {
        return std::get<(kForm == Form::kOut ? kInputs + kIndex : 0)>(all);
      }
    };
    if constexpr (kIsOneOf<Result, Tensor>) {
      return result.template operator()<0>();
    } else if constexpr (!std::is_void_v<Result>) {
      return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
        return Result(result.template operator()<kIndex>()...);
      }(std::make_index_sequence<std::tuple_size_v<Result>>{});
    }
  }
};

}  // namespace detail

// For a library opened at BackendSelect, which lies below autograd, autocast, vmap and Python modes
// and directly above CUDA. The compiler checks the body against each schema.
template <auto kBody, class... Schemas>
void bind(torch::Library& library) {
  (library.impl(qualified_name<Schemas>().c_str(),
                TORCH_FN((detail::Kernel<kBody, Schemas>::entry))),
   ...);
}

}  // namespace surefoot::registration
