add_executable(dcnops_slow_tests EXCLUDE_FROM_ALL size.cpp sweep.cpp)
target_link_libraries(dcnops_slow_tests PRIVATE dcnops_support Catch2::Catch2WithMain)
dcnops_enable_warnings(dcnops_slow_tests)

if(CMAKE_CXX_FLAGS MATCHES "-ffast-math")
  add_executable(dcnops_fast_math_tests ../reliability/bounds.cpp)
  target_link_libraries(dcnops_fast_math_tests PRIVATE dcnops_support Catch2::Catch2WithMain)
endif()
