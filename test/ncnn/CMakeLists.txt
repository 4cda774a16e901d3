# Built against the ncnn in DCNOPS_NCNN_DIR, which ./build-ncnn provides.
set(ncnn_DIR ${DCNOPS_NCNN_DIR})
find_package(ncnn CONFIG REQUIRED)

# With the flags that ncnn's mobile builds pass on.
add_library(dcnops_ncnn_model STATIC EXCLUDE_FROM_ALL model.cpp)
target_include_directories(dcnops_ncnn_model PRIVATE ${PROJECT_SOURCE_DIR}/adapters/ncnn/include)
target_compile_options(dcnops_ncnn_model PRIVATE -fno-exceptions -fno-rtti)
target_link_libraries(dcnops_ncnn_model PUBLIC dcnops_kernels ncnn)
dcnops_enable_warnings(dcnops_ncnn_model)

function(add_program name)
  add_executable(${name} EXCLUDE_FROM_ALL ${ARGN})
  target_link_libraries(${name} PRIVATE dcnops_ncnn_model)
  dcnops_enable_warnings(${name})
endfunction()

add_program(dcnops_ncnn_bench bench.cpp)
if(DCNOPS_BUILD_TESTS)
  add_program(dcnops_ncnn_run run_model.cpp)
  add_program(dcnops_ncnn_tests errors.cpp layers.cpp)
  target_link_libraries(dcnops_ncnn_tests PRIVATE Catch2::Catch2WithMain)
  target_compile_options(dcnops_ncnn_tests PRIVATE -O0) # for the compile time

  add_program(dcnops_ncnn_threads_test without_openmp.cpp)
  target_include_directories(dcnops_ncnn_threads_test
                             PRIVATE ${PROJECT_SOURCE_DIR}/adapters/ncnn/include)
  set_source_files_properties(without_openmp.cpp PROPERTIES COMPILE_OPTIONS -fno-openmp)

  # The examples check their own output.
  add_program(dcnops_ncnn_example ${PROJECT_SOURCE_DIR}/examples/ncnn_run.cpp)
  target_include_directories(dcnops_ncnn_example PRIVATE ${PROJECT_SOURCE_DIR}/adapters/ncnn/include)
  add_executable(dcnops_embed_test EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/examples/embed.cpp)
  target_link_libraries(dcnops_embed_test PRIVATE dcnops_kernels Threads::Threads)
  dcnops_enable_warnings(dcnops_embed_test)
endif()
