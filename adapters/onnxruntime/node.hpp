// What each kind of node provides.
#pragma once

#include <memory>

#include "attributes.hpp"
#include "call.hpp"
#include "shapes.hpp"

namespace dcnops::ort {

/// A node whose attributes are checked. It serves both element types, and concurrent calls.
class Node {
 public:
  virtual ~Node() = default;
  [[nodiscard]] virtual Dimensions output_shape(const Shapes& shapes) const = 0;
  virtual void run(Call& call) const = 0;
};

using MakeNode = std::unique_ptr<Node>(Attributes&);
MakeNode make_v1_node, make_v2_node, make_packed_v2_node, make_v3_node, make_v4_node,
    make_attention_node, make_swish_node, make_hard_swish_node;

}  // namespace dcnops::ort
