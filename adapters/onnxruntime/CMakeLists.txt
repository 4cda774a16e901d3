dcnops_require_onnxruntime_header()

add_library(
  dcnops_onnxruntime SHARED
  activation.cpp
  aggregation.cpp
  attention.cpp
  attributes.cpp
  call.cpp
  convolution.cpp
  lookup.cpp
  operator.cpp
  register.cpp
  shapes.cpp
  window.cpp)
target_link_libraries(dcnops_onnxruntime PRIVATE dcnops_kernels dcnops_onnxruntime_header
                                                 Threads::Threads)
dcnops_enable_warnings(dcnops_onnxruntime)
# Reading the headers is most of the time that each file takes.
set_target_properties(dcnops_onnxruntime PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

# Export the entry points alone, so that no other copy of dcnops in the host can mix with this one.
set_target_properties(dcnops_onnxruntime PROPERTIES CXX_VISIBILITY_PRESET hidden)
if(APPLE)
  target_link_options(dcnops_onnxruntime PRIVATE "LINKER:-exported_symbol,_*RegisterCustomOps")
elseif(UNIX)
  target_link_options(dcnops_onnxruntime PRIVATE
                      LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
endif()

if(SKBUILD)
  install(TARGETS dcnops_onnxruntime
          LIBRARY DESTINATION dcnops COMPONENT python
          RUNTIME DESTINATION dcnops COMPONENT python)
elseif(DCNOPS_INSTALL)
  install(TARGETS dcnops_onnxruntime)
endif()
