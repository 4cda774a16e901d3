# Provides each dependency from the first of these that works:
#   1. a target that the parent project has, or an installed package;
#   2. with DCNOPS_DOWNLOAD, conda-forge, where micromamba or conda is installed;
#   3. with DCNOPS_DOWNLOAD, a pinned upstream release.
include(FetchContent)

if(DEFINED ENV{DCNOPS_DEPS_DIR})
  set(default_deps_dir $ENV{DCNOPS_DEPS_DIR})
elseif(PROJECT_IS_TOP_LEVEL)
  set(default_deps_dir ${PROJECT_SOURCE_DIR}/.deps)
else()
  set(default_deps_dir ${PROJECT_BINARY_DIR}/deps)
endif()
set(DCNOPS_DEPS_DIR ${default_deps_dir} CACHE PATH "Where conda-forge's packages are put")

# Installs NAME=VERSION, without its dependencies, into a prefix of its own, and sets `prefix`.
# A failure is left for the caller's search to notice.
function(_dcnops_from_conda name version)
  set(prefix ${DCNOPS_DEPS_DIR}/${name}-${version})
  set(prefix ${prefix} PARENT_SCOPE)
  find_program(DCNOPS_CONDA NAMES micromamba mamba conda)
  if(NOT DCNOPS_DOWNLOAD OR NOT DCNOPS_CONDA)
    return()
  endif()
  file(LOCK ${DCNOPS_DEPS_DIR} DIRECTORY GUARD FUNCTION)
  if(EXISTS ${prefix}/complete)
    return()
  endif()
  message(NOTICE "dcnops: installing ${name} ${version} from conda-forge")
  file(REMOVE_RECURSE ${prefix})
  execute_process(
    COMMAND ${DCNOPS_CONDA} create --quiet --yes --prefix ${prefix} --override-channels --channel
            conda-forge --no-deps ${name}=${version}
    RESULT_VARIABLE failed
    OUTPUT_QUIET)
  if(NOT failed)
    file(TOUCH ${prefix}/complete)
  endif()
endfunction()

# _dcnops_require(PACKAGE TARGET MINIMUM [HEADER_ONLY] CONDA name version URL url SHA256 hash)
function(_dcnops_require package target minimum)
  cmake_parse_arguments(PARSE_ARGV 3 arg HEADER_ONLY "URL;SHA256" CONDA)
  if(TARGET ${target})
    return()
  endif()
  # Their version files accept only the major version that is asked for, so ask for the next too.
  string(REGEX MATCH "^[0-9]+" major ${minimum})
  math(EXPR next_major "${major} + 1")
  foreach(version ${minimum} ${next_major})
    if(NOT TARGET ${target})
      find_package(${package} ${version} CONFIG QUIET GLOBAL)
    endif()
  endforeach()
  # conda-forge's compiled libraries suit only the host's usual compiler and C++ library.
  if(NOT TARGET ${target} AND (arg_HEADER_ONLY OR NOT (CMAKE_CROSSCOMPILING OR WIN32
                                                      OR CMAKE_CXX_FLAGS MATCHES "-stdlib=")))
    _dcnops_from_conda(${arg_CONDA})
    find_package(${package} ${minimum} CONFIG QUIET GLOBAL PATHS ${prefix} ${prefix}/Library
                 NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  endif()
  if(TARGET ${target})
    return()
  endif()
  if(NOT DCNOPS_DOWNLOAD)
    message(FATAL_ERROR "dcnops needs ${package} ${minimum} or later. Install it and add its "
                        "prefix to CMAKE_PREFIX_PATH, or set DCNOPS_DOWNLOAD=ON.")
  endif()
  FetchContent_Declare(${package} URL ${arg_URL} URL_HASH SHA256=${arg_SHA256} SYSTEM)
  set(CMAKE_COMPILE_WARNING_AS_ERROR OFF)
  set(CMAKE_EXPORT_COMPILE_COMMANDS OFF)
  FetchContent_MakeAvailable(${package})
endfunction()

function(dcnops_require_xsimd)
  _dcnops_require(
    xsimd xsimd 14.0 HEADER_ONLY
    CONDA xsimd 14.2
    URL https://github.com/xtensor-stack/xsimd/archive/14.2.0.tar.gz
    SHA256 21e841ab684b05331e81e7f782431753a029ef7b7d9d6d3ddab837e7782a40ee)
endfunction()

function(dcnops_require_catch2)
  set(CMAKE_UNITY_BUILD ON) # from source, it is a hundred small files
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
  _dcnops_require(
    Catch2 Catch2::Catch2WithMain 3.4
    CONDA catch2 3.7.1
    URL https://github.com/catchorg/Catch2/archive/v3.7.1.tar.gz
    SHA256 c991b247a1a0d7bb9c39aa35faf0fe9e19764213f28ffba3109388e62ee0269c)
  # conda-forge builds it with GCC 13, which leaves it to a libstdc++ that new to construct
  # std::cout. With an older one, some source file has to include <iostream>.
  get_target_property(imported Catch2::Catch2WithMain IMPORTED)
  if(imported)
    set(source ${PROJECT_BINARY_DIR}/construct_streams.cpp)
    file(CONFIGURE OUTPUT ${source} CONTENT "#include <iostream>\n")
    target_sources(Catch2::Catch2WithMain INTERFACE ${source})
  elseif(NOT MSVC)
    target_compile_options(Catch2 PRIVATE -O0) # compiles in a quarter of the time
  endif()
endfunction()

function(dcnops_require_benchmark)
  set(BENCHMARK_ENABLE_TESTING OFF)
  set(BENCHMARK_ENABLE_INSTALL OFF)
  _dcnops_require(
    benchmark benchmark::benchmark 1.7
    CONDA benchmark 1.9.5
    URL https://github.com/google/benchmark/archive/v1.9.5.tar.gz
    SHA256 9631341c82bac4a288bef951f8b26b41f69021794184ece969f8473977eaa340)
endfunction()

# Defines dcnops_onnxruntime_header, which puts onnxruntime_c_api.h on the include path.
function(dcnops_require_onnxruntime_header)
  if(TARGET dcnops_onnxruntime_header)
    return()
  endif()
  set(find DCNOPS_ONNXRUNTIME_INCLUDE_DIR onnxruntime_c_api.h PATH_SUFFIXES onnxruntime
           onnxruntime/core/session)
  find_path(${find})
  if(NOT DCNOPS_ONNXRUNTIME_INCLUDE_DIR)
    _dcnops_from_conda(onnxruntime-cpp 1.20.1)
    find_path(${find} PATHS ${prefix}/include ${prefix}/Library/include NO_CMAKE_FIND_ROOT_PATH)
  endif()
  set(directory ${DCNOPS_ONNXRUNTIME_INCLUDE_DIR})
  if(NOT directory)
    if(NOT DCNOPS_DOWNLOAD)
      message(FATAL_ERROR "The plug-in needs onnxruntime_c_api.h of ONNX Runtime 1.17 or later. "
                          "Set DCNOPS_ONNXRUNTIME_INCLUDE_DIR, or DCNOPS_DOWNLOAD=ON.")
    endif()
    set(directory ${PROJECT_BINARY_DIR}/onnxruntime-header)
    file(
      DOWNLOAD
      https://raw.githubusercontent.com/microsoft/onnxruntime/v1.20.1/include/onnxruntime/core/session/onnxruntime_c_api.h
      ${directory}/onnxruntime_c_api.h
      EXPECTED_HASH SHA256=573a117ae6b83ead7f53da6cedaa0d7b7d9cdb45c0ba4726bac9081e67696a82)
  endif()
  add_library(dcnops_onnxruntime_header INTERFACE IMPORTED GLOBAL)
  target_include_directories(dcnops_onnxruntime_header INTERFACE ${directory})
  if(MINGW) # the header uses two of MSVC's spellings
    target_compile_definitions(dcnops_onnxruntime_header INTERFACE _stdcall=__stdcall
                                                                   _Frees_ptr_opt_=)
  endif()
endfunction()
