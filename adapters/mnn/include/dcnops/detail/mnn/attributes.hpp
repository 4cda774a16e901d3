// A node's attributes, as MNN's converter copies them from ONNX.
#pragma once

#include <MNN/plugin/PluginContext.hpp>
#include <memory>
#include <optional>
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

/// Only the resize may call it: the model's buffer may be released before a run.
inline Status read_node(const node::Kind& kind, const MNN::plugin::PluginContext& context,
                        std::unique_ptr<const node::Node>& parsed) {
  std::vector<const char*> names;
  for (const auto& [name, value] : context.getAttrs()) {
    if (name != "onnx_opset_version") names.push_back(name.c_str());  // the converter adds it
  }
  const auto find = [&](const char* name) { return value_of(context.getAttr(name)); };
  return node::read<float>(kind, {find, names}, parsed);
}

}  // namespace dcnops::detail::in_mnn
