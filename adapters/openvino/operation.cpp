#include "operation.hpp"

#include <algorithm>
#include <openvino/core/parallel.hpp>
#include <openvino/op/constant.hpp>
#include <utility>

namespace dcnops::openvino {
namespace {

node::Element element_of(const ov::element::Type& type) {
  return type == ov::element::f32   ? node::Element::float32
         : type == ov::element::f16 ? node::Element::float16
         : type == ov::element::i32 ? node::Element::int32
         : type == ov::element::i64 ? node::Element::int64
                                    : node::Element::other;
}

node::Tensor tensor_of(const ov::Tensor& tensor) {
  const ov::Shape& shape = tensor.get_shape();
  const void* const data = tensor.data();
  return {element_of(tensor.get_element_type()),
          {shape.begin(), shape.end()},
          {static_cast<std::byte*>(const_cast<void*>(data)), tensor.get_byte_size()}};
}

/// A shape of unknown rank stands as one unknown extent, from which the rules conclude nothing.
node::Tensor outline_of(const ov::Output<ov::Node>& value) {
  const ov::PartialShape& shape = value.get_partial_shape();
  node::Tensor tensor{element_of(value.get_element_type())};
  if (shape.rank().is_dynamic()) tensor.extents = {-1};
  for (const ov::Dimension& each : shape)
    tensor.extents.push_back(each.is_static() ? each.get_length() : -1);
  return tensor;
}

}  // namespace

Operation::Operation(const ov::OutputVector& inputs, Description description)
    : Op(inputs), description_(std::move(description)) {
  constructor_validate_and_infer_types();
}

bool Operation::visit_attributes(ov::AttributeVisitor& visitor) {
  visitor.on_attribute("layer", description_.layer);
  visitor.on_attribute("kind", description_.kind);
  visitor.on_attribute("attributes", description_.attributes);
  return true;
}

// OpenVINO calls this whenever an input is replaced, so a new runner never has stale weights.
void Operation::validate_and_infer_types() {
  node::Inputs inputs;
  std::uint32_t constants = 0;
  for (const ov::Output<ov::Node>& value : input_values()) {
    if (ov::is_type<ov::op::v0::Constant>(value.get_node()) && inputs.size() < 32)
      constants |= 1U << inputs.size();
    inputs.push_back(outline_of(value));
  }
  runner_ = std::make_unique<node::Runner>();
  check(runner_->read<float, half>(description_.kind, description_.attributes, constants));
  node::Ints extents;
  check(runner_->infer(inputs, extents));
  // Only an activation has an output of rank 1, and its shape is the input's, even of unknown rank.
  set_output_type(0, get_input_element_type(0),
                  extents.size() == 1 ? get_input_partial_shape(0) : ov::PartialShape(extents));
}

std::shared_ptr<ov::Node> Operation::clone_with_new_inputs(const ov::OutputVector& inputs) const {
  return std::make_shared<Operation>(inputs, description_);
}

bool Operation::evaluate(ov::TensorVector& outputs, const ov::TensorVector& inputs) const {
  node::Inputs tensors;
  for (const ov::Tensor& input : inputs) tensors.push_back(tensor_of(input));
  node::Ints extents;
  check(runner_->infer(tensors, extents));
  outputs[0].set_shape({extents.begin(), extents.end()});
  // These are the threads of the stream that runs the request.
  const auto fork_join = [](int count, Task task) {
    ov::parallel_for(count, [task](int index) { task(index); });
  };
  const int tasks = std::min(parallel_get_max_threads(), Executor::max_tasks);
  check(runner_->run(tensors, tensor_of(outputs[0]), {tasks, fork_join}));
  return true;
}

void Operation::check(const Status& status) const {
  if (!status)
    OPENVINO_THROW("dcnops: ", description_.kind, " '", description_.layer,
                   "': ", status.message());
}

}  // namespace dcnops::openvino
