dcnops_require_benchmark()

function(add_benchmark name support)
  add_executable(${name} ${ARGN} main.cpp limits.cpp)
  target_link_libraries(${name} PRIVATE ${support} benchmark::benchmark)
  dcnops_enable_warnings(${name})
endfunction()

set_source_files_properties(limits.cpp PROPERTIES COMPILE_OPTIONS
                                                  "-ffp-contract=fast;-fno-tree-slp-vectorize")
add_benchmark(dcnops_bench dcnops_support)

# Without dispatch, to show what that costs.
if(NOT CMAKE_CROSSCOMPILING AND NOT CMAKE_EXPORT_COMPILE_COMMANDS)
  dcnops_add_support(dcnops_support_native dcnops)
  target_compile_options(dcnops_support_native PUBLIC -march=native)
  add_benchmark(dcnops_bench_native dcnops_support_native EXCLUDE_FROM_ALL)
endif()
