set(golden_dir ${CMAKE_CURRENT_BINARY_DIR}/golden)
file(GLOB archives CONFIGURE_DEPENDS ../golden/*.npz
     ${PROJECT_SOURCE_DIR}/../shared/data/dcnv3_cases.npz)
file(REMOVE_RECURSE ${golden_dir})
foreach(archive IN LISTS archives)
  cmake_path(GET archive STEM name)
  file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${golden_dir}/${name})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${archive})
endforeach()

# Unoptimised, which compiles sooner: the kernels and the reference are in other targets.
add_executable(dcnops_tests cases.cpp channel_blocks.cpp errors.cpp executors.cpp golden.cpp isa.cpp
                            random.cpp swish.cpp)
target_compile_definitions(dcnops_tests PRIVATE DCNOPS_GOLDEN_DIR="${golden_dir}")
target_link_libraries(dcnops_tests PRIVATE dcnops_support Catch2::Catch2WithMain)
if(NOT MSVC)
  target_compile_options(dcnops_tests PRIVATE -O0)
endif()
find_package(OpenMP QUIET COMPONENTS CXX)
if(OpenMP_FOUND AND NOT CMAKE_CROSSCOMPILING)
  target_link_libraries(dcnops_tests PRIVATE OpenMP::OpenMP_CXX)
endif()
# Reading the headers is most of the time that a test file takes.
set_target_properties(dcnops_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
dcnops_enable_warnings(dcnops_tests)
add_test(NAME unit COMMAND dcnops_tests)
