// Any of our nodes, as an operation of OpenVINO's.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <openvino/op/op.hpp>
#include <string>
#include <vector>

#include "../c/node.hpp"

namespace dcnops::openvino {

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
  bool can_constant_fold(const ov::OutputVector& inputs) const override;
  bool has_evaluate() const override { return true; }
  bool evaluate(ov::TensorVector& outputs, const ov::TensorVector& inputs) const override;

 private:
  [[nodiscard]] std::vector<std::int64_t> infer(
      const std::vector<dcnops_node_tensor>& inputs) const;
  void check(dcnops_status status, const dcnops_error& error) const;

  Description description_;
  std::shared_ptr<const dcnops_node> node_;
  mutable std::once_flag marked_;
};

}  // namespace dcnops::openvino
