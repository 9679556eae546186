find_package(benchmark REQUIRED)

file(GLOB bench_sources CONFIGURE_DEPENDS *.cpp)
add_executable(surefoot_bench ${bench_sources})
target_include_directories(surefoot_bench PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(surefoot_bench PRIVATE
  -Wl,--push-state,--no-as-needed ${TORCH_LIBRARY_DIR}/libtorch_cuda.so -Wl,--pop-state
  surefoot_core benchmark::benchmark ${CMAKE_DL_LIBS})
surefoot_compile_by_folder(surefoot_bench)
target_compile_options(surefoot_bench PRIVATE -O1) # it only makes calls, and this compiles sooner

# Both ways of measuring run, on a GPU and on the simulator. The second figure is not looked at.
add_test(NAME bench.Measures COMMAND surefoot_bench --benchmark_filter=small/)
add_test(NAME bench.Times
  COMMAND surefoot_bench --timed --scale=1 --samples=1 "--benchmark_filter=small/|cat_aligned/")
