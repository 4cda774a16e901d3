# dcnops::tnn: the adapter, with the headers and the library of the TNN in DCNOPS_TNN_BUILD_DIR.
# TNN installs none of its layers' headers, so they come from the tree that it was built from.
if(NOT EXISTS ${DCNOPS_TNN_BUILD_DIR}/CMakeCache.txt)
  message(FATAL_ERROR "DCNOPS_TNN_BUILD_DIR: ${DCNOPS_TNN_BUILD_DIR} is no CMake build folder")
endif()
load_cache(${DCNOPS_TNN_BUILD_DIR} READ_WITH_PREFIX built_ TNN_SOURCE_DIR TNN_ARM_ENABLE
           TNN_BUILD_SHARED TNN_CONVERTER_ENABLE TNN_ONNX2TNN_ENABLE TNN_OPENMP_ENABLE TNN_SYMBOL_HIDE)
# Either converter turns the hiding off.
if(built_TNN_BUILD_SHARED AND built_TNN_SYMBOL_HIDE
   AND NOT (built_TNN_ONNX2TNN_ENABLE OR built_TNN_CONVERTER_ENABLE))
  message(FATAL_ERROR "DCNOPS_TNN_BUILD_DIR: build TNN with -DTNN_BUILD_SHARED=OFF, or with "
                      "-DTNN_SYMBOL_HIDE=OFF")
endif()
find_library(dcnops_tnn_library TNN PATHS ${DCNOPS_TNN_BUILD_DIR} PATH_SUFFIXES Release
             NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH NO_CACHE REQUIRED)
if(NOT built_TNN_BUILD_SHARED) # its own layers register themselves, and nothing refers to them
  set(dcnops_tnn_library "$<LINK_LIBRARY:WHOLE_ARCHIVE,${dcnops_tnn_library}>")
endif()

add_library(dcnops_tnn INTERFACE)
add_library(dcnops::tnn ALIAS dcnops_tnn)
target_include_directories(dcnops_tnn INTERFACE include)
target_include_directories(dcnops_tnn SYSTEM INTERFACE ${built_TNN_SOURCE_DIR}/include
                                                       ${built_TNN_SOURCE_DIR}/source)
target_link_libraries(dcnops_tnn INTERFACE dcnops::dcnops ${dcnops_tnn_library} ${CMAKE_DL_LIBS})
if(built_TNN_ARM_ENABLE)
  target_compile_definitions(dcnops_tnn INTERFACE DCNOPS_TNN_ARM)
endif()
if(built_TNN_OPENMP_ENABLE)
  find_package(OpenMP REQUIRED COMPONENTS CXX GLOBAL)
  target_link_libraries(dcnops_tnn INTERFACE OpenMP::OpenMP_CXX)
endif()
