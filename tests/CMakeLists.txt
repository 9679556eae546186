# Planners and device helpers. They need no PyTorch.
file(GLOB_RECURSE kernel_tests CONFIGURE_DEPENDS kernels/*.cpp kernels/*.cu)
add_executable(kernel_tests ${kernel_tests})
target_link_libraries(kernel_tests PRIVATE surefoot_kernels GTest::gtest_main)
gtest_discover_tests(kernel_tests DISCOVERY_MODE PRE_TEST)

# The C++ interface.
add_executable(backend_tests backend/allocation_test.cpp backend/guard_test.cpp)
target_link_libraries(backend_tests PRIVATE
  -Wl,--push-state,--no-as-needed ${TORCH_LIBRARY_DIR}/libtorch_cuda.so -Wl,--pop-state
  surefoot_core GTest::gtest_main)
surefoot_compile_by_folder(backend_tests)
gtest_discover_tests(backend_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
