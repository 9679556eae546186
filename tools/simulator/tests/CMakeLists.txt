add_executable(simulator_tests
  cards_test.cu
  collectives_test.cu
  counts_test.cu
  graphs_test.cu
  instructions_test.cu
  matrices_test.cu
  memory_test.cu
  profile_test.cu
  races_test.cu
  scheduling_test.cu
  streams_test.cu
  violations_test.cu)
target_include_directories(simulator_tests PRIVATE ..)
target_link_libraries(simulator_tests PRIVATE CUDA::cudart GTest::gtest_main ${CMAKE_DL_LIBS})
target_compile_options(simulator_tests PRIVATE --expt-relaxed-constexpr -Xcompiler=-O0)
# These kernels misbehave on purpose and never meet a GPU, so PTX is all that they need.
set_target_properties(simulator_tests PROPERTIES CUDA_ARCHITECTURES 90-virtual)
surefoot_compile_by_folder(simulator_tests)
add_dependencies(simulator_tests surefoot_simulator)

add_test(NAME simulator COMMAND simulator_tests)
set_tests_properties(simulator PROPERTIES
  LABELS simulator
  ENVIRONMENT "LD_PRELOAD=$<TARGET_FILE:surefoot_simulator>;SUREFOOT_SIM_DEVICES=2;SUREFOOT_SIM_CARD=")

# The names are spelled in the ways that people type them.
foreach(setting CARD=t4 CARD=A100 CARD=a100-mig CARD=Rtx_4090 OLD_DRIVER=1 CARD=V100)
  add_test(NAME simulator_${setting} COMMAND ${CMAKE_COMMAND} -E env SUREFOOT_SIM_${setting}
    LD_PRELOAD=$<TARGET_FILE:surefoot_simulator> $<TARGET_FILE:simulator_tests>
    --gtest_filter=Cards.*)
  set_tests_properties(simulator_${setting} PROPERTIES LABELS simulator
    ENVIRONMENT "SUREFOOT_SIM_CARD=")
endforeach()
set_tests_properties(simulator_CARD=V100 PROPERTIES
  PASS_REGULAR_EXPRESSION "is `V100`, but must be one of H100, T4")
