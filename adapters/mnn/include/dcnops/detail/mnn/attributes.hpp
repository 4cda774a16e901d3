// A node's attributes, as MNN's converter copies them from ONNX.
#pragma once

#include <MNN/plugin/PluginContext.hpp>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "dcnops/detail/node/kinds.hpp"

namespace dcnops::detail::in_mnn {

/// The converter drops each attribute's type, and zeroes the other fields.
inline std::optional<node::Value> value_of(const MNN::Attribute* attribute) {
  if (attribute == nullptr) return std::nullopt;
  if (const MNN::ListValue* const list = attribute->list()) {
    if (list->i() == nullptr) return node::Value{};
    return node::Ints(list->i()->begin(), list->i()->end());
  }
  if (attribute->tensor() != nullptr) return node::Value{};
  if (attribute->s() != nullptr && attribute->s()->size() != 0) return attribute->s()->str();
  if (attribute->f() != 0) return attribute->f();
  return node::Ints{attribute->i()};
}

/// Stored models may give DCNv3 and v4 half of a pair, or a group_channels of 0 for none.
inline std::optional<node::Value> aggregation_value(const MNN::plugin::PluginContext& context,
                                                    std::string name) {
  std::optional<node::Value> value = value_of(context.getAttr(name));
  if (name == "group_channels" && value == node::Value(node::Ints{0})) return std::nullopt;
  for (const std::string stem : {"stride_", "dilation_", "pad_"}) {
    if (value || !name.starts_with(stem)) continue;
    name.back() = name.back() == 'h' ? 'w' : 'h';
    if (context.getAttr(name) != nullptr) value = node::Ints{stem == "pad_" ? 0 : 1};
  }
  return value;
}

/// Only the resize may call it: the model's buffer may be released before a run.
inline Status read_node(const node::Kind& kind, const MNN::plugin::PluginContext& context,
                        std::unique_ptr<const node::Node>& parsed) {
  std::vector<const char*> names;
  for (const auto& [name, value] : context.getAttrs()) {
    if (name != "onnx_opset_version") names.push_back(name.c_str());  // the converter adds it
  }
  const bool is_aggregation =
      &kind == node::find_kind("DCNv3") || &kind == node::find_kind("DCNv4");
  const auto find = [&](const char* name) {
    return is_aggregation ? aggregation_value(context, name) : value_of(context.getAttr(name));
  };
#if defined(__SSE2__) || defined(_M_X64)  // where MNN has no float16 tensors
  return node::read<float>(kind, {find, names}, parsed);
#else
  return node::read<float, half>(kind, {find, names}, parsed);
#endif
}

}  // namespace dcnops::detail::in_mnn
