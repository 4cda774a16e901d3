// The two kernels that MNN asks of a Plugin operator: one for shapes, one for values.
#pragma once

#include <MNN/plugin/PluginKernel.hpp>
#include <MNN/plugin/PluginShapeInference.hpp>

#include "dcnops/detail/mnn/attributes.hpp"
#include "dcnops/detail/mnn/backend.hpp"

namespace dcnops::detail::in_mnn {

/// Logs a failure, and returns whether there was none.
inline bool report(const char* type, const Status& status) {
  if (!status) {
    MNN_ERROR("dcnops: %s: %s\n", type, status.message());
  }
  return status.ok();
}

inline Status bind_node(const node::Kind& kind, const MNN::plugin::PluginContext& context,
                        const Storage& storage, int tasks, node::Inputs& inputs,
                        node::Bound& bound) {
  if (context.outputs().size() != 1) {
    return error(StatusCode::invalid_argument, "outputs: there must be 1, but there are ",
                 context.outputs().size());
  }
  std::unique_ptr<const node::Node> parsed;
  DCNOPS_TRY(read_node(kind, context, parsed));
  inputs.clear();
  for (const MNN::Tensor* const tensor : context.inputs()) {
    if (tensor != nullptr && inputs.size() < kind.inputs.size()) {
      DCNOPS_TRY(check_storage(*tensor, kind.inputs[inputs.size()].name));
    }
    inputs.push_back(tensor_of(tensor, storage));
  }
  DCNOPS_TRY(node::bind(kind, *parsed, inputs, tasks, bound));
  // A graph from ONNX calls every tensor NCHW, so only the other mismatch can be noticed.
  if (!bound.is_planar || format(*context.input(0)) != MNN::MNN_DATA_FORMAT_NHWC) return {};
  return error(StatusCode::invalid_argument, "X: has the format NHWC, but the layout is nchw");
}

class ShapeKernel final : public MNN::plugin::InferShapeKernel {
 public:
  explicit ShapeKernel(const node::Kind& kind) : kind_(kind) {}

  bool compute(MNN::plugin::InferShapeContext* context) override {
    node::Inputs inputs;
    node::Bound bound;
    if (!report(kind_.name, bind_node(kind_, *context, {}, 1, inputs, bound))) return false;
    MNN::Tensor& output = *context->output(0);
    output.buffer().type = halide_type_of<float>();
    output.buffer().dimensions = 0;
    for (const std::int64_t extent : bound.output) {
      output.setLength(output.buffer().dimensions++, static_cast<int>(extent));
    }
    format(output) = format(*context->input(0));
    return true;
  }

 private:
  const node::Kind& kind_;
};

class ComputeKernel final : public MNN::plugin::CPUComputeKernel {
 public:
  explicit ComputeKernel(const node::Kind& kind) : kind_(kind) {}

  /// MNN ignores its result, so all that can fail is left to `resize`.
  bool init(MNN::plugin::CPUKernelContext* /*context*/) override { return true; }

  bool resize(MNN::plugin::CPUKernelContext* context) override {
    is_packed_ = false;
    status_ = plan(*context);
    return report(kind_.name, status_);
  }

  bool compute(MNN::plugin::CPUKernelContext* context) override {
    if (!report(kind_.name, status_)) return false;
    return report(kind_.name, run(*context));
  }

 private:
  Status run(const MNN::plugin::CPUKernelContext& context) {
    const std::vector<MNN::Tensor*>& tensors = context.inputs();
    for (std::size_t i = 0; i < tensors.size(); ++i)
      inputs_[i].data = tensor_of(tensors[i], storage_).data;
    // Not at resize, when constants that other operators compute may have no values yet.
    if (bound_.pack && !is_packed_) {
      DCNOPS_TRY(bound_.pack(inputs_, packed_.bytes()));
      is_packed_ = node::has_constant_weights(
          kind_, inputs_, [&](std::size_t i) { return is_constant(*tensors[i]); });
    }
    Threads threads(*context.backend());
    return bound_.run({inputs_, tensor_of(context.output(0), storage_), packed_.bytes(),
                       workspace_.bytes(), threads.executor(tasks_)});
  }

  Status plan(const MNN::plugin::CPUKernelContext& context) {
    MNN::Backend& backend = *context.backend();
    const Result<Storage> storage = storage_of(backend);
    DCNOPS_TRY(storage.status());
    storage_ = *storage;
    tasks_ = Threads(backend).count();
    DCNOPS_TRY(bind_node(kind_, context, storage_, tasks_, inputs_, bound_));
    DCNOPS_TRY(check_storage(*context.output(0), "output"));
    DCNOPS_TRY(
        packed_.acquire(backend, "packed weights", bound_.packed_bytes, MNN::Backend::STATIC));
    return workspace_.acquire(backend, "workspace", bound_.workspace_bytes, MNN::Backend::DYNAMIC);
  }

  const node::Kind& kind_;
  Status status_{StatusCode::invalid_argument, "it has not been resized"};
  Storage storage_;
  node::Inputs inputs_;
  node::Bound bound_;
  Buffer packed_, workspace_;
  int tasks_ = 1;
  bool is_packed_ = false;
};

}  // namespace dcnops::detail::in_mnn
