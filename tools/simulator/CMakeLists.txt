include(CheckCXXCompilerFlag)

find_package(Threads REQUIRED)
find_path(ZSTD_INCLUDE_DIR zstd.h REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)
find_path(LZ4_INCLUDE_DIR lz4.h REQUIRED)
find_library(LZ4_LIBRARY lz4 REQUIRED)

add_library(surefoot_simulator SHARED
  isa/atomic.cpp
  isa/bits.cpp
  isa/collective.cpp
  isa/compare.cpp
  isa/convert.cpp
  isa/emitter.cpp
  isa/floating.cpp
  isa/instruction_set.cpp
  isa/integer.cpp
  isa/load_store.cpp
  isa/matrix.cpp
  isa/move.cpp
  isa/pairs.cpp
  isa/special_registers.cpp
  isa/statement.cpp
  isa/system.cpp
  machine/access.cpp
  machine/address_space.cpp
  machine/block.cpp
  machine/card.cpp
  machine/grid.cpp
  machine/meter.cpp
  machine/races.cpp
  machine/sectors.cpp
  machine/warp.cpp
  ptx/cubin.cpp
  ptx/decoder.cpp
  ptx/fat_binary.cpp
  ptx/lexer.cpp
  ptx/module.cpp
  ptx/syntax.cpp
  runtime/api_control.cpp
  runtime/api_copy.cpp
  runtime/api_device.cpp
  runtime/api_driver.cpp
  runtime/api_graph.cpp
  runtime/api_launch.cpp
  runtime/api_memory.cpp
  runtime/api_module.cpp
  runtime/api_stream.cpp
  runtime/capture.cpp
  runtime/registry.cpp
  runtime/runtime.cpp
  runtime/streams.cpp)

set(cards python/surefoot_simulator/cards.csv)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${cards})
file(STRINGS ${cards} rows REGEX "^\"")
list(JOIN rows "},\n{" rows)
file(CONFIGURE OUTPUT cards.inc CONTENT "{${rows}},\n")

surefoot_compile_by_folder(surefoot_simulator)
target_compile_features(surefoot_simulator PRIVATE cxx_std_20)
target_include_directories(surefoot_simulator PRIVATE
  ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(surefoot_simulator SYSTEM PRIVATE
  ${CUDAToolkit_INCLUDE_DIRS} ${ZSTD_INCLUDE_DIR} ${LZ4_INCLUDE_DIR})
target_link_libraries(surefoot_simulator PRIVATE
  ${ZSTD_LIBRARY} ${LZ4_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})

# Every test runs through the interpreter, so it is optimized in every build type, for the machine
# that builds it. Contraction would fuse a mul and an add that the PTX keeps apart.
target_compile_options(surefoot_simulator PRIVATE
  -O3 -ffp-contract=off -fno-math-errno -fno-trapping-math)
check_cxx_compiler_flag(-march=native SUREFOOT_HAS_MARCH_NATIVE)
if(SUREFOOT_HAS_MARCH_NATIVE)
  target_compile_options(surefoot_simulator PRIVATE -march=native)
endif()

# With the driver's SONAME, the preloaded library also answers dlopen("libcuda.so.1").
set_target_properties(surefoot_simulator PROPERTIES
  NO_SONAME ON
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_options(surefoot_simulator PRIVATE LINKER:-soname,libcuda.so.1 LINKER:--no-undefined)

# Triton links its helpers against a file of that name.
file(CREATE_LINK libsurefoot_simulator.so ${CMAKE_CURRENT_BINARY_DIR}/libcuda.so.1 SYMBOLIC)

# Child processes inherit the preload, and it comes first in every symbol search. So it must neither
# need a newer libstdc++ than theirs nor export any part of its own.
target_link_options(surefoot_simulator PRIVATE
  -static-libstdc++ LINKER:--version-script,${CMAKE_CURRENT_SOURCE_DIR}/exports.map)

# With this build folder on the path, `import torch` installs the library fallbacks by itself.
set(dist_info ${CMAKE_CURRENT_BINARY_DIR}/surefoot_simulator-0.dist-info)
file(WRITE ${dist_info}/METADATA "Metadata-Version: 2.1\nName: surefoot-simulator\nVersion: 0\n")
file(WRITE ${dist_info}/entry_points.txt
  "[torch.backends]\nsimulator = surefoot_simulator.fallbacks:install_library_fallbacks\n")

if(SUREFOOT_BUILD_TESTS)
  add_subdirectory(tests)
endif()
