// Reads a node's attributes, as MNN's converter copies them from ONNX.
#pragma once

#include <MNN/plugin/PluginContext.hpp>
#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "dcnops/detail/base/error.hpp"

namespace dcnops::detail::in_mnn {

using Ints = std::vector<std::int64_t>;

/// Keeps the first error. The converter drops each attribute's type, and zeroes the other fields.
class Attributes {
 public:
  explicit Attributes(const MNN::plugin::PluginContext& context) : context_(context) {}

  /// The first error, or else one for an attribute that nothing has read and so would be ignored.
  [[nodiscard]] Status finish() const {
    DCNOPS_TRY(status_);
    for (const auto& attribute : context_.getAttrs()) {
      if (std::find(read_.begin(), read_.end(), attribute.first) != read_.end()) continue;
      return error(StatusCode::invalid_argument, "attribute ", attribute.first.c_str(),
                   ": is unknown; `dcnops convert` restates other exporters' spellings");
    }
    return {};
  }

  std::int64_t integer(const char* name, std::int64_t fallback) {
    return integers(name, 1, fallback)[0];
  }

  bool flag(const char* name) { return integer(name, 0) != 0; }

  /// As many as there are, which is none if it is absent.
  Ints integers(const char* name) {
    const MNN::Attribute* const found = find(name);
    if (found == nullptr) return {};
    const bool is_list = found->list() != nullptr;
    if (is_list && found->list()->i() != nullptr) {
      return {found->list()->i()->begin(), found->list()->i()->end()};
    }
    if (is_list || found->f() != 0 || !text(*found).empty()) fail(name, "must hold integers");
    return {found->i()};
  }

  /// Exactly `count`. A single one is repeated.
  Ints integers(const char* name, std::size_t count, std::int64_t fallback) {
    Ints values = integers(name);
    if (values.size() > 1 && values.size() != count) {
      fail(name, "must hold ", count, " integers, but has ", values.size());
    }
    values.resize(count, values.empty() ? fallback : values[0]);
    return values;
  }

  Size2 size(const char* name, std::int64_t fallback) {
    const Ints values = integers(name, 2, fallback);
    return {values[0], values[1]};
  }

  std::optional<float> number(const char* name) {
    const MNN::Attribute* const found = find(name);
    if (found == nullptr) return {};
    if (found->list() != nullptr || !text(*found).empty()) fail(name, "must be a number");
    return found->i() != 0 ? static_cast<float>(found->i()) : found->f();
  }

  /// The index of its text among `choices`.
  int choice(const char* name, std::initializer_list<std::string_view> choices, int fallback = 0) {
    const MNN::Attribute* const found = find(name);
    if (found == nullptr) return fallback;
    const std::string value = text(*found);
    const auto* const match = std::find(choices.begin(), choices.end(), value);
    if (match != choices.end()) return static_cast<int>(match - choices.begin());
    std::string listed;
    for (const std::string_view each : choices) listed.append(" ").append(each);
    fail(name, "must be one of", listed.c_str(), ", but is '", value.c_str(), "'");
    return fallback;
  }

  Border border() {
    return static_cast<Border>(choice("border", {"zero", "clamp", "clamp_inside"}));
  }

  Layout layout(Layout fallback) {
    return static_cast<Layout>(choice("layout", {"nchw", "nhwc"}, static_cast<int>(fallback)));
  }

  template <class Params>
  void activation(Params& params) {
    params.activation =
        static_cast<Activation>(choice("activation", {"none", "relu", "leaky_relu", "clip",
                                                      "sigmoid", "swish", "hard_swish", "mish"}));
    params.activation_alpha = number("activation_alpha");
    params.activation_beta = number("activation_beta");
  }

 private:
  static std::string text(const MNN::Attribute& attribute) {
    return attribute.s() != nullptr ? attribute.s()->str() : "";
  }

  const MNN::Attribute* find(const char* name) {
    read_.emplace_back(name);
    return context_.getAttr(name);
  }

  template <class... Parts>
  void fail(const char* name, Parts... parts) {
    if (status_) status_ = error(StatusCode::invalid_argument, "attribute ", name, ": ", parts...);
  }

  const MNN::plugin::PluginContext& context_;
  // The converter adds the first to each node. The second only tunes CUDA kernels.
  std::vector<std::string_view> read_{"onnx_opset_version", "im2col_step"};
  Status status_;
};

}  // namespace dcnops::detail::in_mnn
