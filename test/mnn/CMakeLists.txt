add_executable(dcnops_mnn_run EXCLUDE_FROM_ALL run_model.cpp)
target_compile_options(dcnops_mnn_run PRIVATE -fno-exceptions)
target_link_libraries(dcnops_mnn_run PRIVATE dcnops::mnn dcnops_kernels Threads::Threads)
dcnops_enable_warnings(dcnops_mnn_run)
