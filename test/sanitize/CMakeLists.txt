# Sanitized kernels are slow to compile, so these builds leave out those that they would not run.

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  # Without dispatch, and so with one instruction set.
  dcnops_add_support(dcnops_race_support dcnops::dcnops)
  add_executable(dcnops_race_tests ../unit/executors.cpp ../reliability/threads.cpp)
  target_link_libraries(dcnops_race_tests PRIVATE dcnops_race_support Catch2::Catch2WithMain)
endif()

if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=address" AND DCNOPS_TARGET_IS_X86)
  include(CheckCXXSourceRuns)
  check_cxx_source_runs("int main() { return !__builtin_cpu_supports(\"avx512f\"); }"
                        DCNOPS_HOST_HAS_AVX512)
  if(NOT DCNOPS_HOST_HAS_AVX512)
    set_source_files_properties(${PROJECT_BINARY_DIR}/dcnops_dispatch/avx512.cpp
                                TARGET_DIRECTORY dcnops_kernels PROPERTIES HEADER_FILE_ONLY ON)
    target_sources(dcnops_kernels PRIVATE no_avx512.cpp)
  endif()
endif()
