cmake_minimum_required(VERSION 3.25)

file(STRINGS include/dcnops/version.hpp version_lines REGEX "^#define DCNOPS_VERSION_")
string(REGEX MATCHALL "[0-9]+" version_parts "${version_lines}")
list(JOIN version_parts . version)
project(
  dcnops
  VERSION ${version}
  DESCRIPTION "Deformable convolution and attention for CPUs"
  LANGUAGES CXX)

option(DCNOPS_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(DCNOPS_BUILD_EXAMPLES "Build the examples" OFF)
option(DCNOPS_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(DCNOPS_BUILD_ONNXRUNTIME "Build the ONNX Runtime plug-in" OFF)
option(DCNOPS_DOWNLOAD "Download the dependencies that are not installed" ${PROJECT_IS_TOP_LEVEL})
option(DCNOPS_INSTALL "Generate the install rules" ${PROJECT_IS_TOP_LEVEL})

include(cmake/dependencies.cmake)
include(cmake/dispatch.cmake)
include(cmake/warnings.cmake)

dcnops_require_xsimd()

add_library(dcnops INTERFACE)
add_library(dcnops::dcnops ALIAS dcnops)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS include/*.hpp)
target_sources(dcnops INTERFACE FILE_SET HEADERS BASE_DIRS include FILES ${headers})
target_compile_features(dcnops INTERFACE cxx_std_20)
target_link_libraries(dcnops INTERFACE xsimd)

# The kernels of every instruction set, compiled once for all of this project's own programs.
if(DCNOPS_BUILD_TESTS OR DCNOPS_BUILD_EXAMPLES OR DCNOPS_BUILD_BENCHMARKS OR DCNOPS_BUILD_ONNXRUNTIME)
  add_library(dcnops_kernels STATIC EXCLUDE_FROM_ALL)
  dcnops_enable_dispatch(dcnops_kernels PUBLIC)
  dcnops_enable_warnings(dcnops_kernels)
  set_target_properties(dcnops_kernels PROPERTIES POSITION_INDEPENDENT_CODE ON)
  find_package(Threads REQUIRED)
endif()

if(DCNOPS_BUILD_TESTS OR DCNOPS_BUILD_BENCHMARKS)
  add_subdirectory(test/support)
endif()
if(DCNOPS_BUILD_ONNXRUNTIME)
  add_subdirectory(adapters/onnxruntime)
endif()
if(DCNOPS_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
if(DCNOPS_NCNN_DIR AND TARGET dcnops_kernels)
  add_subdirectory(test/ncnn)
endif()
if(DCNOPS_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(DCNOPS_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(DCNOPS_INSTALL)
  include(cmake/install.cmake)
endif()
