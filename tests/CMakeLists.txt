# Planners and device helpers. They need no PyTorch.
file(GLOB_RECURSE kernel_tests CONFIGURE_DEPENDS kernels/*.cpp kernels/*.cu)
add_executable(kernel_tests ${kernel_tests})
target_link_libraries(kernel_tests PRIVATE surefoot_kernels GTest::gtest_main)
gtest_discover_tests(kernel_tests DISCOVERY_MODE PRE_TEST)
