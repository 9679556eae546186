# Finds the torch of the Python in use, and turns TORCH_CUDA_ARCH_LIST into CUDA architectures.
# find_package(Torch) is avoided: it demands NVRTC and ignores CMAKE_CUDA_ARCHITECTURES.

find_package(Python REQUIRED COMPONENTS Interpreter)
execute_process(
  # With SUREFOOT set, importing torch would load the very build that is being replaced.
  COMMAND ${CMAKE_COMMAND} -E env --unset=SUREFOOT
          ${Python_EXECUTABLE} ${CMAKE_CURRENT_LIST_DIR}/probe_torch.py
  OUTPUT_VARIABLE torch_facts ERROR_VARIABLE torch_error RESULT_VARIABLE torch_status)
if(NOT torch_status EQUAL 0)
  message(FATAL_ERROR
    "Surefoot builds against the torch of ${Python_EXECUTABLE}, which did not load. Install a CUDA "
    "build of torch first, and give pip --no-build-isolation.\n${torch_error}")
endif()
cmake_language(EVAL CODE "${torch_facts}")
if(TORCH_VERSION VERSION_LESS 2.10)
  message(FATAL_ERROR "Surefoot needs torch 2.10 or later, and found ${TORCH_VERSION}.")
endif()

if(NOT "$ENV{TORCH_CUDA_ARCH_LIST}" STREQUAL "")
  string(REGEX MATCHALL "[^ ;,]+" torch_archs "$ENV{TORCH_CUDA_ARCH_LIST}")
elseif(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(torch_archs ${TORCH_LOCAL_ARCHS})
  if(NOT torch_archs)
    set(torch_archs 7.5 8.0 8.6 9.0 10.0 12.0+PTX)
  endif()
endif()
if(torch_archs)
  set(CMAKE_CUDA_ARCHITECTURES "")
  foreach(arch IN LISTS torch_archs)
    if(NOT arch MATCHES "^([0-9]+)\\.([0-9][af]?)(\\+PTX)?$")
      message(FATAL_ERROR "TORCH_CUDA_ARCH_LIST has '${arch}'. Write entries like 8.0 or 9.0+PTX.")
    endif()
    list(APPEND CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2}-real)
    if(CMAKE_MATCH_3)
      list(APPEND CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2}-virtual)
    endif()
  endforeach()
endif()

add_library(surefoot_torch INTERFACE IMPORTED)
target_include_directories(surefoot_torch INTERFACE
  ${TORCH_INCLUDE_DIR} ${TORCH_INCLUDE_DIR}/torch/csrc/api/include)
target_compile_definitions(surefoot_torch INTERFACE
  _GLIBCXX_USE_CXX11_ABI=${TORCH_CXX11_ABI} AT_PER_OPERATOR_HEADERS)
target_link_libraries(surefoot_torch INTERFACE
  ${TORCH_LIBRARY_DIR}/libc10.so ${TORCH_LIBRARY_DIR}/libc10_cuda.so
  ${TORCH_LIBRARY_DIR}/libtorch_cpu.so)
