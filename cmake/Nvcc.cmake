# Finds nvcc, or says what to install, and sets nvcc_version and nvcc_architectures (75;80;...).

set(least_nvcc 12.1) # the first with more than 4 KB of parameters, and with atomics on vectors

if(NOT CMAKE_CUDA_COMPILER AND NOT DEFINED ENV{CUDACXX})
  find_program(CMAKE_CUDA_COMPILER nvcc PATHS ENV CUDA_PATH ENV CUDA_HOME PATH_SUFFIXES bin)
endif()
if(CMAKE_CUDA_COMPILER)
  list(GET CMAKE_CUDA_COMPILER 0 nvcc)
else()
  get_filename_component(nvcc "$ENV{CUDACXX}" PROGRAM PROGRAM_ARGS _)
endif()
if(NOT nvcc)
  unset(CMAKE_CUDA_COMPILER CACHE) # so that the next run looks again
  message(FATAL_ERROR "Surefoot found no nvcc. Install a CUDA ${TORCH_CUDA_MAJOR} toolkit, as with "
    "`conda install -c conda-forge cuda-nvcc=${TORCH_CUDA_MAJOR}`, and put its nvcc on PATH or set "
    "CUDACXX to it. ${way_around}")
endif()

execute_process(COMMAND ${nvcc} --version OUTPUT_VARIABLE nvcc_banner ERROR_QUIET)
if(NOT nvcc_banner MATCHES "release ([0-9]+\\.[0-9]+)")
  unset(CMAKE_CUDA_COMPILER CACHE)
  message(FATAL_ERROR "Surefoot needs nvcc ${least_nvcc} or later, but `${nvcc} --version` names no "
    "release. Set CUDACXX to a working nvcc. ${way_around}")
endif()
set(nvcc_version ${CMAKE_MATCH_1})
if(nvcc_version VERSION_LESS least_nvcc)
  unset(CMAKE_CUDA_COMPILER CACHE)
  message(FATAL_ERROR "Surefoot needs nvcc ${least_nvcc} or later, but ${nvcc} is ${nvcc_version}. "
    "Set CUDACXX to a later one of torch's major CUDA version. ${way_around}")
endif()

execute_process(COMMAND ${nvcc} --list-gpu-code OUTPUT_VARIABLE nvcc_codes COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[0-9]+" nvcc_architectures "${nvcc_codes}")
