// Shapes in ONNX Runtime's shape inference.
#pragma once

#include <cstddef>

#include "api.hpp"
#include "dcnops/detail/node/dimension.hpp"

namespace dcnops::ort {

/// ONNX Runtime does not tell an unknown rank from rank 0.
node::Dimensions input_shape(const OrtShapeInferContext* context, std::size_t index);

/// The output gets the first input's type.
void set_output_shape(const OrtShapeInferContext* context, const node::Dimensions& shape);

}  // namespace dcnops::ort
