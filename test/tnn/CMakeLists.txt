add_executable(dcnops_tnn_run EXCLUDE_FROM_ALL run_model.cpp)
target_link_libraries(dcnops_tnn_run PRIVATE dcnops::tnn dcnops_kernels Threads::Threads)
dcnops_enable_warnings(dcnops_tnn_run)
