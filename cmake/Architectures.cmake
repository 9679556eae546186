# Turns TORCH_CUDA_ARCH_LIST, or else this machine's GPUs, into CUDA architectures.

if(NOT "$ENV{TORCH_CUDA_ARCH_LIST}" STREQUAL "")
  string(REGEX MATCHALL "[^ ;,]+" archs "$ENV{TORCH_CUDA_ARCH_LIST}")
elseif(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  if(SUREFOOT_BUILD_CORE) # kernels that are built alone are for other machines
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
      OUTPUT_VARIABLE local_gpus ERROR_QUIET)
    string(REGEX MATCHALL "[0-9]+\\.[0-9]\n" archs "${local_gpus}")
    list(TRANSFORM archs STRIP)
    list(REMOVE_DUPLICATES archs)
  endif()
  if(NOT archs)
    set(archs 7.5 8.0 9.0+PTX 10.0 12.0) # each also serves the later cards of its major version
  endif()
  # The driver compiles the PTX of 9.0, which every nvcc knows, for a card that is newer than nvcc.
  foreach(arch IN LISTS archs)
    string(REGEX REPLACE "[^0-9]" "" number ${arch})
    if(number GREATER 90 AND NOT number IN_LIST nvcc_architectures)
      message(STATUS "nvcc ${nvcc_version} does not know ${arch}, so 9.0's PTX will serve those cards")
      list(REMOVE_ITEM archs ${arch} 9.0 9.0+PTX)
      list(APPEND archs 9.0+PTX)
    endif()
  endforeach()
endif()
if(NOT archs)
  return()
endif()

set(CMAKE_CUDA_ARCHITECTURES "")
foreach(arch IN LISTS archs)
  string(REGEX REPLACE "[^0-9]" "" number ${arch})
  if(NOT arch MATCHES "^([0-9]+)\\.([0-9][af]?)(\\+PTX)?$")
    message(FATAL_ERROR "TORCH_CUDA_ARCH_LIST has '${arch}'. Write entries like 8.0 or 9.0+PTX.")
  elseif(NOT number IN_LIST nvcc_architectures)
    message(FATAL_ERROR "nvcc ${nvcc_version} cannot compile for compute capability ${arch}. Leave it "
      "out of TORCH_CUDA_ARCH_LIST, or set CUDACXX to an nvcc that can.")
  elseif(arch STREQUAL "12.0" AND "10.0" IN_LIST archs) # the source is the same for both
    set(shared_architecture_flag --generate-code=arch=compute_100,code=sm_120)
    continue()
  endif()
  list(APPEND CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2}-real)
  if(CMAKE_MATCH_3)
    list(APPEND CMAKE_CUDA_ARCHITECTURES ${CMAKE_MATCH_1}${CMAKE_MATCH_2}-virtual)
  endif()
endforeach()
