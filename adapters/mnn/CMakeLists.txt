# dcnops::mnn: the adapter, with the headers and the library of the MNN in DCNOPS_MNN_BUILD_DIR.
# MNN installs none of its plug-in headers, so they come from the tree that it was built from.
if(NOT EXISTS ${DCNOPS_MNN_BUILD_DIR}/CMakeCache.txt)
  message(FATAL_ERROR "DCNOPS_MNN_BUILD_DIR: ${DCNOPS_MNN_BUILD_DIR} is no CMake build folder")
endif()
load_cache(${DCNOPS_MNN_BUILD_DIR} READ_WITH_PREFIX built_ MNN_SOURCE_DIR MNN_WITH_PLUGIN
           MNN_USE_THREAD_POOL MNN_FORBID_MULTI_THREAD)
if(NOT built_MNN_WITH_PLUGIN)
  message(FATAL_ERROR "DCNOPS_MNN_BUILD_DIR: build MNN with -DMNN_WITH_PLUGIN=ON")
endif()
find_library(dcnops_mnn_library MNN PATHS ${DCNOPS_MNN_BUILD_DIR} PATH_SUFFIXES Release
             NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE REQUIRED)

add_library(dcnops_mnn INTERFACE)
add_library(dcnops::mnn ALIAS dcnops_mnn)
set(folders include source schema/current 3rd_party/flatbuffers/include)
list(TRANSFORM folders PREPEND ${built_MNN_SOURCE_DIR}/)
target_include_directories(dcnops_mnn INTERFACE include)
target_include_directories(dcnops_mnn SYSTEM INTERFACE ${folders})
target_link_libraries(dcnops_mnn INTERFACE dcnops::dcnops ${dcnops_mnn_library})
# MNN has no type information for our kernels' base classes.
if(NOT MSVC)
  target_compile_options(dcnops_mnn INTERFACE $<$<COMPILE_LANGUAGE:CXX>:-fno-rtti>)
endif()
if(built_MNN_USE_THREAD_POOL AND NOT built_MNN_FORBID_MULTI_THREAD)
  target_compile_definitions(dcnops_mnn INTERFACE MNN_USE_THREAD_POOL)
endif()
