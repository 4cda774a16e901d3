// A kind of node in the form that ONNX Runtime registers.
#pragma once

#include "api.hpp"
#include "dcnops/detail/node/kinds.hpp"

namespace dcnops::ort {

struct NodeType {
  const char* domain;
  const char* name;
  const node::Kind* kind;
};

/// A node type for one element type. It must outlive every session.
struct Operator : OrtCustomOp {
  /// `runtime_version` is ONNX Runtime's minor version.
  Operator(const NodeType& node_type, ONNXTensorElementDataType element_type, int runtime_version);

  NodeType type;
  ONNXTensorElementDataType element;
};

/// Turns the exception that is being handled into a status, whose message starts with `subject`.
OrtStatus* current_error(const char* subject) noexcept;

}  // namespace dcnops::ort
