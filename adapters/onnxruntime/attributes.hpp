// A node's attributes. Kernels and shape inference reach them through different calls.
#pragma once

#include "api.hpp"
#include "dcnops/detail/node/attributes.hpp"

namespace dcnops::ort {

node::AttributeSource attributes_in(const OrtKernelInfo* info);
node::AttributeSource attributes_in(const OrtShapeInferContext* context);

}  // namespace dcnops::ort
