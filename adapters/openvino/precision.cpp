#include "precision.hpp"

#include <openvino/op/convolution.hpp>
#include <openvino/op/matmul.hpp>
#include <openvino/op/parameter.hpp>
#include <openvino/op/util/shape_of_base.hpp>
#include <openvino/runtime/core.hpp>
#include <string>
#include <unordered_set>
#include <vector>

namespace dcnops::openvino {
namespace {

/// The attribute with which OpenVINO leaves a node's precision alone. Its class is in no public
/// header and differs between releases, but each reads it from an IR file.
const ov::RTMap& precise() {
  static const ov::RTMap attributes = [] {
    const std::string file = R"(<net name="mark" version="11"><layers>
      <layer id="0" name="x" type="Parameter" version="opset1">
        <data shape="" element_type="f32"/>
        <rt_info><attribute name="precise" version="0"/></rt_info>
        <output><port id="0" precision="FP32"/></output>
      </layer>
      <layer id="1" name="y" type="Result" version="opset1"><input><port id="0"/></input></layer>
      </layers><edges><edge from-layer="0" from-port="0" to-layer="1" to-port="0"/></edges></net>)";
    return ov::Core().read_model(file, ov::Tensor())->get_parameters().at(0)->get_rt_info();
  }();
  return attributes;
}

/// A product over at most four numbers may be a transform of coordinates, as by a camera's matrix.
bool reads_features(const ov::Node& node) {
  const auto* const product = ov::as_type<const ov::op::v0::MatMul>(&node);
  if (product == nullptr && !ov::is_type<ov::op::v1::Convolution>(&node)) return false;
  const ov::PartialShape& shape = node.get_input_partial_shape(0);
  if (shape.rank().is_dynamic() || shape.size() < 2) return false;
  const std::ptrdiff_t summed = product == nullptr ? 1 : product->get_transpose_a() ? -2 : -1;
  return shape[summed].get_min_length() > 4;
}

}  // namespace

void keep_precise(ov::Node& node) { node.get_rt_info().insert(precise().begin(), precise().end()); }

void keep_coordinates_precise(const ov::Node& node) {
  std::vector<ov::Node*> pending;
  for (std::size_t i = 1; i < node.get_input_size(); ++i)
    pending.push_back(node.get_input_node_ptr(i));
  std::unordered_set<const ov::Node*> seen;
  while (!pending.empty()) {
    ov::Node* const source = pending.back();
    pending.pop_back();
    if (!seen.insert(source).second || ov::is_type<ov::op::v0::Parameter>(source) ||
        ov::is_type<ov::op::util::ShapeOfBase>(source))
      continue;
    keep_precise(*source);
    if (reads_features(*source)) continue;
    for (const ov::Output<ov::Node>& input : source->input_values())
      pending.push_back(input.get_node());
  }
}

}  // namespace dcnops::openvino
