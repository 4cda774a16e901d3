// Whole nodes, for the OpenVINO extension. These functions are no part of the C interface: the
// extension's source ships with this library, and they change together. Only C types pass, since
// the two may be built by different compilers.
#pragma once

#include "dcnops/dcnops.h"

extern "C" {

struct dcnops_node;

enum class dcnops_node_element : int32_t { float32 = 1, float16, int32, int64, other };

struct dcnops_node_tensor {
  dcnops_node_element element;
  size_t rank;
  const int64_t* extents;  // -1 is unknown
  void* data;
  size_t bytes;
};

/// The name of each kind of node, and then null.
DCNOPS_API const char* dcnops_node_kind(size_t index);

/// The arguments are those of node::Runner::read.
DCNOPS_API dcnops_status dcnops_node_create(const char* kind, const char* attributes,
                                            uint32_t constants, dcnops_node** node,
                                            dcnops_error* error);
DCNOPS_API void dcnops_node_destroy(dcnops_node* node);

/// The output's extents are at most four, or as many as the first input's.
DCNOPS_API dcnops_status dcnops_node_infer(const dcnops_node* node,
                                           const dcnops_node_tensor* inputs, size_t count,
                                           size_t* rank, int64_t* extents, dcnops_error* error);

DCNOPS_API dcnops_status dcnops_node_run(const dcnops_node* node, const dcnops_node_tensor* inputs,
                                         size_t count, const dcnops_node_tensor* output,
                                         const dcnops_threads* threads, dcnops_error* error);

}  // extern "C"
