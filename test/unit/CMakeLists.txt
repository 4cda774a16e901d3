add_executable(dcnops_tests random.cpp)
target_link_libraries(dcnops_tests PRIVATE dcnops_support Catch2::Catch2WithMain)
dcnops_enable_warnings(dcnops_tests)
add_test(NAME unit COMMAND dcnops_tests)
