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

}  // namespace

const OrtTensorTypeAndShapeInfo* Shapes::info(std::size_t index) const {
  return query<OrtTensorTypeAndShapeInfo*>(api->ShapeInferContext_GetInputTypeShape, context_,
                                           index);
}

Dimensions Shapes::input(std::size_t index) const {
  const OrtTensorTypeAndShapeInfo* const input = info(index);
  const Ints sizes = input != nullptr ? extents_of(input) : Ints{};
  if (sizes.empty()) return {};
  std::vector<const char*> symbols(sizes.size(), "");
  check(api->GetSymbolicDimensions(input, symbols.data(), symbols.size()));
  Dimensions shape;
  for (std::size_t i = 0; i < sizes.size(); ++i) shape.push_back({sizes[i], symbols[i]});
  return shape;
}

Dimensions Shapes::input(std::size_t index, std::size_t rank) const {
  Dimensions shape = input(index);
  if (!shape.empty() && shape.size() != rank) fail("input ", index, ": must have rank ", rank);
  shape.resize(rank);
  return shape;
}

void Shapes::set_output(const Dimensions& shape) const {
  if (shape.empty() || info(0) == nullptr) return;
  Dimensions named = shape;
  Ints sizes;
  std::vector<const char*> symbols;
  for (Dimension& dimension : named) {
    // Without a symbol, ONNX Runtime would take -1 for the size.
    if (!dimension.is_static() && dimension.symbol.empty()) dimension.symbol = fresh_symbol();
    sizes.push_back(dimension.is_static() ? dimension.size : -1);
    symbols.push_back(dimension.is_static() ? "" : dimension.symbol.c_str());
  }
  const Owned<OrtTensorTypeAndShapeInfo> output(
      query<OrtTensorTypeAndShapeInfo*>(api->CreateTensorTypeAndShapeInfo),
      api->ReleaseTensorTypeAndShapeInfo);
  const auto type = query<ONNXTensorElementDataType>(api->GetTensorElementType, info(0));
  check(api->SetTensorElementType(output.get(), type));
  check(api->SetDimensions(output.get(), sizes.data(), sizes.size()));
  check(api->SetSymbolicDimensions(output.get(), symbols.data(), symbols.size()));
  check(api->ShapeInferContext_SetOutputTypeShape(context_, 0, output.get()));
}

}  // namespace dcnops::ort
