# The package suite compiles these in its own ways. This target only shows them to clang-tidy.
file(GLOB sources CONFIGURE_DEPENDS consumer/*.cpp guest/*.cpp ../sanitize/no_avx512.cpp)
add_library(dcnops_package_sources OBJECT EXCLUDE_FROM_ALL ${sources})
target_include_directories(dcnops_package_sources
                           PRIVATE ${PROJECT_SOURCE_DIR}/adapters/ncnn/include)
target_link_libraries(dcnops_package_sources PRIVATE dcnops_ncnn_model)
