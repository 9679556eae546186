// Registering and launching kernels. Names that start with two underscores are called by the code
// that nvcc generates.
#include <array>
#include <cstring>
#include <utility>

#include "machine/card.h"
#include "machine/grid.h"
#include "machine/meter.h"
#include "runtime/runtime.h"

namespace surefoot::simulator {
namespace {

// What is between <<< and >>>. Launches nest when one is made while evaluating another's arguments.
struct Configuration {
  dim3 grid_shape;
  dim3 block_shape;
  size_t dynamic_shared_bytes;
  cudaStream_t stream;
};

// A ring, since a launch whose arguments throw never takes its entry back.
struct ConfigurationStack {
  std::array<Configuration, 16> items;
  size_t size = 0;
};

ConfigurationStack& pending_configurations() {
  static thread_local ConfigurationStack stack;
  return stack;
}

bool fits(dim3 shape, const std::array<int, 3>& limit) {
  return volume(shape) != 0 && std::cmp_less_equal(shape.x, limit[0]) &&
         std::cmp_less_equal(shape.y, limit[1]) && std::cmp_less_equal(shape.z, limit[2]);
}

// As on a GPU, a launch that is refused leaves the context usable.
void validate(const LoadedKernel& kernel, const Configuration& launch, const Stream& stream) {
  const auto refuse = [&](cudaError_t code, auto... reason) {
    throw Error(code, concat(kernel.program->name, ": ", reason...));
  };
  const dim3 grid = launch.grid_shape;
  const dim3 block = launch.block_shape;
  if (!fits(grid, kMaxGridShape) || !fits(block, kMaxBlockShape) ||
      volume(block) > kMaxThreadsPerBlock) {
    refuse(cudaErrorInvalidConfiguration, "invalid launch shape: grid (", grid.x, ", ", grid.y,
           ", ", grid.z, "), block (", block.x, ", ", block.y, ", ", block.z, ")");
  }
  if (volume(block) > kernel.program->max_threads) {
    refuse(cudaErrorInvalidValue, "invalid launch shape: ", volume(block),
           " threads exceed the launch bound of ", kernel.program->max_threads);
  }
  if (launch.dynamic_shared_bytes > kernel.max_dynamic_shared_bytes) {
    refuse(cudaErrorInvalidValue, launch.dynamic_shared_bytes,
           " bytes of dynamic shared memory exceed the limit of ", kernel.max_dynamic_shared_bytes);
  }
  const size_t max_parameter_bytes = runtime().has_old_driver ? 4096 : 32764;
  if (kernel.program->parameter_bytes > max_parameter_bytes) {
    refuse(cudaErrorNotSupported, kernel.program->parameter_bytes,
           " bytes of parameters exceed the limit of ", max_parameter_bytes);
  }
  if (stream.device != this_thread().device) {
    refuse(cudaErrorInvalidResourceHandle, "launched on device ", this_thread().device,
           " into a stream of device ", stream.device);
  }
}

void run(Runtime& state, const Launch& launch, const void* stub) {
  Meter meter(state.ledger.l2);
  try {
    Grid(launch, state.memory, state.ledger.counting ? &meter : nullptr, state.shuffle_seed).run();
  } catch (const Error& error) {
    throw Error(error.code, concat(error.what(), ", of kernel ", launch.program->name));
  }
  if (!state.ledger.counting) return;
  KernelCounts row = meter.finish();
  row.profile.threads = volume(launch.block_shape);
  row.profile.shared_bytes = launch.shared_bytes;
  row.profile.registers = state.registry.registers(stub);
  state.ledger.add(launch.program->name, row.counts, row.profile);
}

cudaError_t launch_kernel(const void* stub, const Configuration& configuration, void** arguments) {
  return context_call([&](Runtime& state) {
    if (!state.launches_run && !state.ledger.counting) return;
    const LoadedKernel& kernel = state.registry.kernel(stub, this_thread().device);
    Stream& stream = state.stream(configuration.stream);
    validate(kernel, configuration, stream);

    const Program& program = *kernel.program;
    if (!state.launches_run) {
      return state.ledger.add(program.name, {.launches = 1},
                              {.blocks = volume(configuration.grid_shape),
                               .threads = volume(configuration.block_shape)});
    }
    Launch launch{
        kernel.program,
        configuration.grid_shape,
        configuration.block_shape,
        program.static_shared_bytes + configuration.dynamic_shared_bytes,
        stream.device,
        std::vector<std::byte>(program.parameter_bytes),
        !state.race_check.empty() && program.name.find(state.race_check) != std::string::npos};
    for (size_t i = 0; i < program.parameters.size(); ++i) {
      const auto [offset, bytes] = program.parameters[i];
      std::memcpy(launch.parameters.data() + offset, arguments[i], bytes);
    }
    state.enqueue(stream, [&state, stub, launch = std::move(launch)] { run(state, launch, stub); });
  });
}

void register_symbol(void** binary, const void* host_address, const char* name) {
  api_call([&](Runtime& state) {
    state.registry.add_symbol(reinterpret_cast<Binary*>(binary), host_address, name);
  });
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier): the names are the CUDA runtime's.

SUREFOOT_EXPORT void** __cudaRegisterFatBinary(void* wrapper) {
  Binary* binary = nullptr;
  api_call([&](Runtime& state) { binary = state.registry.add_binary(wrapper); });
  return reinterpret_cast<void**>(binary);
}

SUREFOOT_EXPORT void __cudaRegisterFatBinaryEnd(void**) {}

SUREFOOT_EXPORT void __cudaUnregisterFatBinary(void** binary) {
  api_call(
      [&](Runtime& state) { state.registry.remove_binary(reinterpret_cast<Binary*>(binary)); });
}

SUREFOOT_EXPORT void __cudaRegisterFunction(void** binary, const char* stub, char*,
                                            const char* name, int, uint3*, uint3*, dim3*, dim3*,
                                            int*) {
  register_symbol(binary, stub, name);
}

SUREFOOT_EXPORT void __cudaRegisterVar(void** binary, char* shadow, char*, const char* name, int,
                                       size_t, int, int) {
  register_symbol(binary, shadow, name);
}

SUREFOOT_EXPORT unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes,
                                                     cudaStream_t stream) {
  ConfigurationStack& stack = pending_configurations();
  stack.items[stack.size++ % stack.items.size()] = {grid, block, shared_bytes, stream};
  return 0;
}

SUREFOOT_EXPORT cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block,
                                                       size_t* shared_bytes, cudaStream_t* stream) {
  ConfigurationStack& stack = pending_configurations();
  if (stack.size == 0) return this_thread().last_error = cudaErrorMissingConfiguration;
  const Configuration& top = stack.items[--stack.size % stack.items.size()];
  *grid = top.grid_shape;
  *block = top.block_shape;
  *shared_bytes = top.dynamic_shared_bytes;
  *stream = top.stream;
  return cudaSuccess;
}

// CUDA 13 launches by handle. Here a kernel's handle is its stub.
SUREFOOT_EXPORT cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  *kernel = static_cast<cudaKernel_t>(const_cast<void*>(stub));
  return cudaSuccess;
}

SUREFOOT_EXPORT cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block,
                                               void** arguments, size_t shared_bytes,
                                               cudaStream_t stream) {
  return launch_kernel(kernel, {grid, block, shared_bytes, stream}, arguments);
}

// NOLINTEND(bugprone-reserved-identifier)

SUREFOOT_EXPORT cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block,
                                             void** arguments, size_t shared_bytes,
                                             cudaStream_t stream) {
  return launch_kernel(stub, {grid, block, shared_bytes, stream}, arguments);
}

// Attributes are hints, or else ask for clusters, whose instructions are unknown.
SUREFOOT_EXPORT cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* stub,
                                                void** arguments) {
  return launch_kernel(
      stub, {config->gridDim, config->blockDim, config->dynamicSmemBytes, config->stream},
      arguments);
}

SUREFOOT_EXPORT cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes,
                                                  const void* stub) {
  return context_call([&](Runtime& state) {
    const LoadedKernel& kernel = state.registry.kernel(stub, this_thread().device);
    const Program& program = *kernel.program;
    *attributes = {};
    attributes->sharedSizeBytes = program.static_shared_bytes;
    attributes->localSizeBytes = program.local_bytes;
    attributes->maxThreadsPerBlock = static_cast<int>(program.max_threads);
    attributes->maxDynamicSharedSizeBytes = static_cast<int>(kernel.max_dynamic_shared_bytes);
    attributes->numRegs = state.registry.registers(stub);
    // CUB picks the tuning that its kernels were compiled with from these.
    attributes->ptxVersion = program.architecture;
    attributes->binaryVersion = program.architecture;
  });
}

SUREFOOT_EXPORT cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute,
                                                 int value) {
  return context_call([&](Runtime& state) {
    LoadedKernel& kernel = state.registry.kernel(stub, this_thread().device);
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return;
    if (value < 0) throw Error(cudaErrorInvalidValue);
    const size_t bytes = kernel.program->static_shared_bytes + value;
    if (bytes > 1024 * card().block_shared_kib) {
      throw Error(
          cudaErrorInvalidValue,
          concat(kernel.program->name, ": ", bytes, " bytes of shared memory exceed the ",
                 card().block_shared_kib, " KiB that a block may have on the ", card().name));
    }
    kernel.max_dynamic_shared_bytes = value;
  });
}

SUREFOOT_EXPORT cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int* blocks, const void* stub, int threads, size_t shared_bytes, unsigned) {
  return context_call([&](Runtime& state) {
    if (threads <= 0) throw Error(cudaErrorInvalidValue);
    const Program& program = *state.registry.kernel(stub, this_thread().device).program;
    *blocks = card().occupancy(threads, program.static_shared_bytes + shared_bytes);
  });
}

SUREFOOT_EXPORT cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks,
                                                                          const void* stub,
                                                                          int threads,
                                                                          size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, stub, threads, shared_bytes,
                                                                cudaOccupancyDefault);
}

}  // namespace surefoot::simulator
