# The extension has OpenVINO's C++ ABI, so it serves only the release that it is built against.
# dcnops.openvino compiles this folder too, without xsimd: the kernels stay behind ../c/node.hpp.
find_package(OpenVINO REQUIRED COMPONENTS Runtime ONNX Threading)

add_library(dcnops_openvino SHARED extension.cpp operation.cpp precision.cpp ../c/node.cpp)
target_include_directories(dcnops_openvino PRIVATE ../c/include)
target_link_libraries(dcnops_openvino PRIVATE dcnops_kernels openvino::runtime
                                              openvino::frontend::onnx openvino::threading)
target_compile_definitions(dcnops_openvino PRIVATE DCNOPS_C_EXPORTS IMPLEMENT_OPENVINO_EXTENSION_API)
dcnops_shared_library(dcnops_openvino "_create_extensions")

if(DCNOPS_INSTALL)
  install(TARGETS dcnops_openvino)
endif()
