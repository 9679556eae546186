# libsurefoot_core.so, which serves one minor version of torch, and the loader that chooses it.

set(core_folder surefoot/lib/${TORCH_CORE_FOLDER})

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS backend/*.cpp registration/*.cpp)
add_library(surefoot_core SHARED ${core_sources})
target_include_directories(surefoot_core
  PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(surefoot_core PUBLIC surefoot_torch PRIVATE surefoot_kernels)
# A core that was given its kernels names no CUDA runtime. It reaches one through whichever kernels
# are loaded with it, so it serves either major version.
if(NOT SUREFOOT_KERNELS)
  target_link_libraries(surefoot_core PUBLIC CUDA::cudart)
  target_link_options(surefoot_core PRIVATE LINKER:--no-undefined)
endif()
target_compile_options(surefoot_core PRIVATE -fno-plt) # saves a jump in each call into torch
target_compile_definitions(surefoot_core PRIVATE
  "SUREFOOT_BUILD_INFO=\"version ${PROJECT_VERSION} for torch ${TORCH_VERSION}\"")
surefoot_compile_by_folder(surefoot_core)

file(GLOB loader_sources CONFIGURE_DEPENDS loader/*.cpp)
add_library(surefoot MODULE ${loader_sources})
target_include_directories(surefoot PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(surefoot PRIVATE ${CMAKE_DL_LIBS})
target_link_options(surefoot PRIVATE LINKER:--as-needed)
add_dependencies(surefoot surefoot_core)

set_target_properties(surefoot_core surefoot PROPERTIES
  CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
set_target_properties(surefoot_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${site_dir}/${core_folder})
set_target_properties(surefoot PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package_dir}/lib)

include(CMakePackageConfigHelpers)
set(config_dir ${package_dir}/lib/cmake/Surefoot)
if(NOT SUREFOOT_TORCH_DIR) # or it is no torch that anybody runs
  set(torch_hints "\"${TORCH_INCLUDE_DIR}\" \"${TORCH_LIBRARY_DIR}\"")
endif()
configure_file(cmake/SurefootConfig.cmake.in ${config_dir}/SurefootConfig.cmake @ONLY)
configure_file(cmake/TorchFacts.cmake ${config_dir}/TorchFacts.cmake COPYONLY)
write_basic_package_version_file(${config_dir}/SurefootConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion)

install(TARGETS surefoot_core LIBRARY DESTINATION ${core_folder})
install(TARGETS surefoot LIBRARY DESTINATION surefoot/lib)
install(DIRECTORY ${package_dir}/lib/cmake DESTINATION surefoot/lib)
