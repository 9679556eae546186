# Enables C++ and CUDA, or says what to install.

include(CheckLanguage)
set(way_around "A wheel of Surefoot needs no compiler.")

check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  unset(CMAKE_CXX_COMPILER CACHE) # so that the next run looks again
  message(FATAL_ERROR "Surefoot found no working C++ compiler. Install GCC 12 or later, as with "
    "`apt install g++` or `conda install -c conda-forge gxx`, or set CXX to it. ${way_around}")
endif()
enable_language(CXX)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 12)
  message(FATAL_ERROR "Surefoot needs GCC 12 or later, but ${CMAKE_CXX_COMPILER} is GCC "
    "${CMAKE_CXX_COMPILER_VERSION}. Set CXX and CUDAHOSTCXX to a later one. ${way_around}")
endif()

include(${CMAKE_CURRENT_LIST_DIR}/Nvcc.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/Architectures.cmake)
set(CMAKE_CUDA_RUNTIME_LIBRARY Shared) # one runtime in the process: torch's, or the simulator
enable_language(CUDA)

# Left to itself, FindCUDAToolkit may pair this nvcc with the runtime of another installed toolkit.
foreach(variable CUDA_CUDART CUDA_cudart_LIBRARY)
  find_library(${variable} cudart PATHS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} NO_DEFAULT_PATH)
endforeach()
find_package(CUDAToolkit REQUIRED)
if(SUREFOOT_BUILD_CORE AND NOT SUREFOOT_KERNELS
   AND NOT CUDAToolkit_VERSION_MAJOR EQUAL TORCH_CUDA_MAJOR)
  message(FATAL_ERROR
    "torch was built with CUDA ${TORCH_CUDA_MAJOR}, but ${CMAKE_CUDA_COMPILER} is CUDA "
    "${CUDAToolkit_VERSION}. Set CUDACXX to the nvcc of a CUDA ${TORCH_CUDA_MAJOR} toolkit.")
endif()
