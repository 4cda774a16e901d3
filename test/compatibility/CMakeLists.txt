# Each program's main is renamed, so that the unit tests can call it.
add_library(dcnops_api_0_1 OBJECT api_0_1.cpp)
target_compile_definitions(dcnops_api_0_1 PRIVATE main=run_api_0_1)
target_link_libraries(dcnops_api_0_1 PRIVATE dcnops_kernels Threads::Threads)
if(NOT MSVC)
  target_compile_options(dcnops_api_0_1 PRIVATE -O0 -fno-exceptions -fno-rtti)
endif()

target_sources(dcnops_tests PRIVATE programs.cpp $<TARGET_OBJECTS:dcnops_api_0_1>)
