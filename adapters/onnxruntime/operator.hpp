// A kind of node in the form that ONNX Runtime registers.
#pragma once

#include <string_view>

#include "node.hpp"

namespace dcnops::ort {

struct NodeType {
  const char* domain;
  const char* name;
  /// A letter per input: `t` has the output's type, `o` likewise but is optional, `i` is an
  /// integer.
  std::string_view inputs;
  MakeNode* make;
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
