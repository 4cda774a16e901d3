dcnops_require_onnxruntime_header()

add_library(dcnops_onnxruntime SHARED attributes.cpp call.cpp kernel.cpp operator.cpp register.cpp
                                      shapes.cpp)
target_link_libraries(dcnops_onnxruntime PRIVATE dcnops_kernels dcnops_onnxruntime_header
                                                 Threads::Threads)
dcnops_shared_library(dcnops_onnxruntime "_*RegisterCustomOps")

if(DCNOPS_INSTALL)
  install(TARGETS dcnops_onnxruntime)
endif()
