#include "shapes.hpp"

#include <atomic>
#include <chrono>

namespace dcnops::ort {
namespace {

/// ONNX Runtime takes equal symbols for equal sizes. Starting from the clock keeps these apart from
/// those in a model that another process optimised and saved.
std::string fresh_symbol() {
  static std::atomic next = std::chrono::system_clock::now().time_since_epoch().count();
  return "dcnops_" + text(next++);
}

const OrtTensorTypeAndShapeInfo* input_info(const OrtShapeInferContext* context,
                                            std::size_t index) {
  return query<OrtTensorTypeAndShapeInfo*>(api->ShapeInferContext_GetInputTypeShape, context,
                                           index);
}

}  // namespace

node::Dimensions input_shape(const OrtShapeInferContext* context, std::size_t index) {
  const OrtTensorTypeAndShapeInfo* const input = input_info(context, index);
  const Ints sizes = input != nullptr ? extents_of(input) : Ints{};
  if (sizes.empty()) return {};
  std::vector<const char*> symbols(sizes.size(), "");
  check(api->GetSymbolicDimensions(input, symbols.data(), symbols.size()));
  node::Dimensions shape;
  for (std::size_t i = 0; i < sizes.size(); ++i) shape.push_back({sizes[i], symbols[i]});
  return shape;
}

void set_output_shape(const OrtShapeInferContext* context, const node::Dimensions& shape) {
  if (shape.empty() || input_info(context, 0) == nullptr) return;
  node::Dimensions named = shape;
  Ints sizes;
  std::vector<const char*> symbols;
  for (node::Dimension& dimension : named) {
    // Without a symbol, ONNX Runtime would take -1 for the size.
    if (!dimension.is_static() && dimension.symbol.empty()) dimension.symbol = fresh_symbol();
    sizes.push_back(dimension.is_static() ? dimension.size : -1);
    symbols.push_back(dimension.is_static() ? "" : dimension.symbol.c_str());
  }
  const Owned<OrtTensorTypeAndShapeInfo> output(
      query<OrtTensorTypeAndShapeInfo*>(api->CreateTensorTypeAndShapeInfo),
      api->ReleaseTensorTypeAndShapeInfo);
  const auto type =
      query<ONNXTensorElementDataType>(api->GetTensorElementType, input_info(context, 0));
  check(api->SetTensorElementType(output.get(), type));
  check(api->SetDimensions(output.get(), sizes.data(), sizes.size()));
  check(api->SetSymbolicDimensions(output.get(), symbols.data(), symbols.size()));
  check(api->ShapeInferContext_SetOutputTypeShape(context, 0, output.get()));
}

}  // namespace dcnops::ort
