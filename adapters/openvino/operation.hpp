// Any of our nodes, as an operation of OpenVINO's.
#pragma once

#include <memory>
#include <openvino/op/op.hpp>
#include <string>

#include "dcnops/detail/node/runner.hpp"

namespace dcnops::openvino {

namespace node = detail::node;

/// What an IR file stores of a node.
struct Description {
  std::string layer, kind;
  std::string attributes;  // as in written.hpp
};

class Operation final : public ov::op::Op {
 public:
  OPENVINO_OP("Dcnops")

  Operation() = default;
  Operation(const ov::OutputVector& inputs, Description description);

  bool visit_attributes(ov::AttributeVisitor& visitor) override;
  void validate_and_infer_types() override;
  std::shared_ptr<ov::Node> clone_with_new_inputs(const ov::OutputVector& inputs) const override;
  bool has_evaluate() const override { return true; }
  bool evaluate(ov::TensorVector& outputs, const ov::TensorVector& inputs) const override;

 private:
  void check(const Status& status) const;

  Description description_;
  std::unique_ptr<node::Runner> runner_;
};

}  // namespace dcnops::openvino
