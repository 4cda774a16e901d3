#include "operator.hpp"

#include <climits>
#include <cstdio>

#include "attributes.hpp"
#include "kernel.hpp"
#include "shapes.hpp"

namespace dcnops::ort {
namespace {

const Operator& self(const OrtCustomOp* op) { return *static_cast<const Operator*>(op); }

const node::Input& input(const OrtCustomOp* op, std::size_t index) {
  return self(op).type.kind->inputs[index];
}

struct LabelledKernel {
  std::string label;
  Kernel kernel;
};

/// Exporters may leave a node unnamed, but never its output.
std::string label_of(const NodeType& type, const OrtKernelInfo* info) {
  const std::string name = query_string(api->KernelInfo_GetNodeName, info);
  if (!name.empty()) return text(type.name) + " node '" + name + "'";
  return text(type.name) + " node with output '" +
         query_string(api->KernelInfo_GetOutputName, info, std::size_t{0}) + "'";
}

OrtStatus* ORT_API_CALL create_kernel(const OrtCustomOp* op, const OrtApi*,
                                      const OrtKernelInfo* info, void** kernel) noexcept {
  *kernel = nullptr;
  std::string label;
  try {
    label = label_of(self(op).type, info);
    *kernel = new LabelledKernel{label, {*self(op).type.kind, info}};
    return nullptr;
  } catch (...) {
    return current_error(label.c_str());
  }
}

OrtStatus* ORT_API_CALL compute(void* opaque, OrtKernelContext* context) noexcept {
  const auto& [label, kernel] = *static_cast<const LabelledKernel*>(opaque);
  try {
    kernel.run(context);
    return nullptr;
  } catch (...) {
    return current_error(label.c_str());
  }
}

OrtStatus* ORT_API_CALL infer_shape(const OrtCustomOp* op, OrtShapeInferContext* context) noexcept {
  try {
    std::unique_ptr<const node::Node> parsed;
    check(node::read<float, half>(*self(op).type.kind, attributes_in(context), parsed));
    set_output_shape(context,
                     parsed->output_shape([&](std::size_t i) { return input_shape(context, i); }));
  } catch (...) {
    // The shape stays unknown. The kernel meets the same fault, and can name the node.
  }
  return nullptr;
}

}  // namespace

OrtStatus* current_error(const char* subject) noexcept {
  const auto status = [subject](OrtErrorCode code, const char* cause) {
    char message[2048];  // on the stack, as the error may be a lack of memory
    std::snprintf(message, sizeof(message), "dcnops: %.1000s: %.1000s", subject, cause);
    return api->CreateStatus(code, message);
  };
  try {
    throw;
  } catch (const std::invalid_argument& error) {
    return status(ORT_INVALID_ARGUMENT, error.what());
  } catch (const std::bad_alloc&) {
    return status(ORT_FAIL, "out of memory");
  } catch (const std::exception& error) {
    return status(ORT_FAIL, error.what());
  } catch (...) {
    return status(ORT_FAIL, "unknown error");
  }
}

Operator::Operator(const NodeType& node_type, ONNXTensorElementDataType element_type,
                   int runtime_version)
    : OrtCustomOp{}, type(node_type), element(element_type) {
  using Op = const OrtCustomOp*;
  version = api_version;
  GetName = [](Op op) { return self(op).type.name; };
  GetExecutionProviderType = [](Op) -> const char* { return nullptr; };
  GetStartVersion = [](Op) { return 1; };
  GetEndVersion = [](Op) { return INT_MAX; };

  GetInputTypeCount = [](Op op) { return self(op).type.kind->inputs.size(); };
  GetInputType = [](Op op, std::size_t i) {
    // "Undefined" admits any type, and leaves the check to the node.
    const bool integer = input(op, i).role == node::Role::integers;
    return integer ? ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED : self(op).element;
  };
  GetInputCharacteristic = [](Op op, std::size_t i) {
    return input(op, i).role == node::Role::optional_weights ? INPUT_OUTPUT_OPTIONAL
                                                             : INPUT_OUTPUT_REQUIRED;
  };
  GetInputMemoryType = [](Op, std::size_t) { return OrtMemTypeDefault; };
  GetOutputTypeCount = [](Op) { return std::size_t{1}; };
  GetOutputType = [](Op op, std::size_t) { return self(op).element; };
  GetOutputCharacteristic = [](Op, std::size_t) { return INPUT_OUTPUT_REQUIRED; };
  GetVariadicInputMinArity = GetVariadicOutputMinArity = [](Op) { return 1; };
  GetVariadicInputHomogeneity = GetVariadicOutputHomogeneity = [](Op) { return 1; };

  CreateKernelV2 = create_kernel;
  KernelComputeV2 = compute;
  KernelDestroy = [](void* kernel) { delete static_cast<LabelledKernel*>(kernel); };

  // Older runtimes crash on their way to this callback when an optional input is named "".
  if (runtime_version >= 24 || type.kind->inputs.back().role != node::Role::optional_weights)
    InferOutputShapeFn = infer_shape;
}

}  // namespace dcnops::ort
