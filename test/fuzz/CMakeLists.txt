# Only the asan preset has the coverage counters that libFuzzer needs.
add_executable(dcnops_fuzz EXCLUDE_FROM_ALL fuzz.cpp)
target_link_libraries(dcnops_fuzz PRIVATE dcnops_support)
target_link_options(dcnops_fuzz PRIVATE -fsanitize=fuzzer)
dcnops_enable_warnings(dcnops_fuzz)
