# dcnops_add_support(NAME KERNELS): this folder as a library, on the kernels of that target.
function(dcnops_add_support name kernels)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  add_library(${name} STATIC EXCLUDE_FROM_ALL ${here}/call.cpp ${here}/layer.cpp
                                              ${here}/problem.cpp ${here}/tensor.cpp)
  target_include_directories(${name} PUBLIC ${here}/..)
  target_link_libraries(${name} PUBLIC ${kernels} Threads::Threads)
  dcnops_enable_warnings(${name})
endfunction()

dcnops_add_support(dcnops_support dcnops_kernels)
target_sources(dcnops_support PRIVATE twins.cpp)
if(NOT MSVC AND NOT DCNOPS_BUILD_BENCHMARKS)
  # Some hundred instantiations that only forward their arguments.
  set_source_files_properties(call.cpp PROPERTIES COMPILE_OPTIONS -O0)
endif()
