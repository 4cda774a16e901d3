// The two kernels that MNN asks of a Plugin operator: one for shapes, one for values.
#pragma once

#include <MNN/plugin/PluginKernel.hpp>
#include <MNN/plugin/PluginShapeInference.hpp>

#include "dcnops/detail/mnn/backend.hpp"
#include "dcnops/detail/mnn/node.hpp"

namespace dcnops::detail::in_mnn {

/// Logs a failure, and returns whether there was none.
inline bool report(const char* type, const Status& status) {
  if (!status) {
    MNN_ERROR("dcnops: %s: %s\n", type, status.message());
  }
  return status.ok();
}

inline Status prepare_node(Prepare prepare, const MNN::plugin::PluginContext& context, int tasks,
                           Prepared& prepared) {
  if (context.outputs().size() != 1) {
    return error(StatusCode::invalid_argument, "outputs: there must be 1, but there are ",
                 context.outputs().size());
  }
  Node node{context.inputs(), Attributes(context), tasks};
  return prepare(node, prepared);
}

class ShapeKernel final : public MNN::plugin::InferShapeKernel {
 public:
  ShapeKernel(const char* type, Prepare prepare) : type_(type), prepare_(prepare) {}

  bool compute(MNN::plugin::InferShapeContext* context) override {
    Prepared prepared;
    if (!report(type_, prepare_node(prepare_, *context, 1, prepared))) return false;
    MNN::Tensor& output = *context->output(0);
    output.buffer().type = halide_type_of<float>();
    output.buffer().dimensions = 0;
    for (const int extent : prepared.output) output.setLength(output.buffer().dimensions++, extent);
    format(output) = format(*context->input(0));
    return true;
  }

 private:
  const char* type_;
  Prepare prepare_;
};

class ComputeKernel final : public MNN::plugin::CPUComputeKernel {
 public:
  ComputeKernel(const char* type, Prepare prepare) : type_(type), prepare_(prepare) {}

  /// MNN ignores its result, so all that can fail is left to `resize`.
  bool init(MNN::plugin::CPUKernelContext* /*context*/) override { return true; }

  bool resize(MNN::plugin::CPUKernelContext* context) override {
    is_first_ = true;
    status_ = plan(*context);
    return report(type_, status_);
  }

  bool compute(MNN::plugin::CPUKernelContext* context) override {
    if (!report(type_, status_)) return false;
    Threads threads(*context->backend());
    const Status status = prepared_.run({context->inputs(), *context->output(0), packed_.bytes(),
                                         workspace_.bytes(), threads.executor(tasks_), is_first_});
    if (status) is_first_ = false;
    return report(type_, status);
  }

 private:
  Status plan(const MNN::plugin::CPUKernelContext& context) {
    MNN::Backend& backend = *context.backend();
    DCNOPS_TRY(check_precision(backend));
    tasks_ = Threads(backend).count();
    DCNOPS_TRY(prepare_node(prepare_, context, tasks_, prepared_));
    DCNOPS_TRY(check_storage(*context.output(0), "output"));
    DCNOPS_TRY(
        packed_.acquire(backend, "packed weights", prepared_.packed_bytes, MNN::Backend::STATIC));
    return workspace_.acquire(backend, "workspace", prepared_.workspace_bytes,
                              MNN::Backend::DYNAMIC);
  }

  const char* type_;
  Prepare prepare_;
  Status status_{StatusCode::invalid_argument, "it has not been resized"};
  Prepared prepared_;
  Buffer packed_, workspace_;
  int tasks_ = 1;
  bool is_first_ = true;
};

}  // namespace dcnops::detail::in_mnn
