if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  # Without dispatch, so that only one instruction set is compiled.
  dcnops_add_support(dcnops_race_support dcnops::dcnops)
  add_executable(dcnops_race_tests ../unit/executors.cpp ../reliability/threads.cpp)
  target_link_libraries(dcnops_race_tests PRIVATE dcnops_race_support Catch2::Catch2WithMain)
endif()

# On a CPU with AVX2 alone, an ASan build runs the AVX-512 kernels in translation if asked to, and
# otherwise saves the time to compile them.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address" AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  include(CheckCXXSourceRuns)
  check_cxx_source_runs([[
    int main() { return !__builtin_cpu_supports("avx2") || __builtin_cpu_supports("avx512vl"); }
  ]] DCNOPS_HOST_STOPS_AT_AVX2)
  if(DCNOPS_HOST_STOPS_AT_AVX2 AND DCNOPS_TRANSLATE_AVX512)
    set(here ${CMAKE_CURRENT_SOURCE_DIR}/avx512)
    set_target_properties(dcnops_kernels PROPERTIES CXX_COMPILER_LAUNCHER ${here}/compile)
    target_compile_options(dcnops_kernels PUBLIC -iquote${here})
  elseif(DCNOPS_HOST_STOPS_AT_AVX2)
    set_source_files_properties(${PROJECT_BINARY_DIR}/dcnops_dispatch/avx512.cpp
                                TARGET_DIRECTORY dcnops_kernels PROPERTIES HEADER_FILE_ONLY ON)
    target_sources(dcnops_kernels PRIVATE no_avx512.cpp)
  endif()
endif()
