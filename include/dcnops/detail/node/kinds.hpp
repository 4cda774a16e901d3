// The nodes of the domain custom.op.dcn, for any engine: `read` one as the model loads, `bind` it
// to its inputs' shapes, and call what that gives. docs/nodes.md describes them.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "dcnops/detail/node/activation.hpp"
#include "dcnops/detail/node/aggregation.hpp"
#include "dcnops/detail/node/attention.hpp"
#include "dcnops/detail/node/convolution.hpp"
#include "dcnops/detail/node/module.hpp"
#include "dcnops/detail/node/sample.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

/// All but integers have the output's type.
enum class Role { data, integers, weights, optional_weights };

struct Input {
  const char* name;
  Role role = Role::data;
};

struct Kind {
  const char* name;
  std::span<const Input> inputs;
  std::unique_ptr<const Node> (*make)(Attributes&, const Operators&);
};

template <class Class>
std::unique_ptr<const Node> make_node(Attributes& attributes, const Operators& operators) {
  return std::make_unique<Class>(attributes, operators);
}

namespace inputs_of {

inline constexpr Input w{"W", Role::weights}, b{"B", Role::optional_weights};
inline constexpr Input sizes{"spatial_shapes", Role::integers},
    starts{"level_start_index", Role::integers};

inline constexpr Input v1[] = {{"X"}, {"offset"}, w, b};
inline constexpr Input v2[] = {{"X"}, {"offset"}, {"mask"}, w, b};
inline constexpr Input packed_v2[] = {{"X"}, {"offset_mask"}, w, b};
inline constexpr Input whole[] = {
    {"X"}, {"offset_W", Role::weights}, {"offset_B", Role::weights}, w, b};
inline constexpr Input v3[] = {{"X"}, {"offset"}, {"mask"}};
inline constexpr Input v4[] = {{"X"}, {"offset_mask"}};
inline constexpr Input attention[] = {
    {"value"}, sizes, starts, {"sampling_locations"}, {"attention_weights"}};
inline constexpr Input from_offsets[] = {
    {"value"}, sizes, starts, {"sampling_offsets"}, {"attention_weights"}, {"reference_points"}};
inline constexpr Input sample[] = {{"X"}, {"grid"}};
inline constexpr Input activation[] = {{"X"}};

}  // namespace inputs_of

inline constexpr Kind kinds[] = {
    {"DeformableConv", inputs_of::v1, make_node<Convolution<MaskKind::none>>},
    {"DCNv2", inputs_of::v2, make_node<Convolution<MaskKind::separate>>},
    {"DCNv2Packed", inputs_of::packed_v2, make_node<Convolution<MaskKind::packed>>},
    {"DeformableConvModule", inputs_of::whole, make_node<Module<false>>},
    {"DCNv2Module", inputs_of::whole, make_node<Module<true>>},
    {"DCNv3", inputs_of::v3, make_node<Aggregation<3>>},
    {"DCNv4", inputs_of::v4, make_node<Aggregation<4>>},
    {"DeformableAttention", inputs_of::attention, make_node<Attention<Places::locations>>},
    {"DeformableAttentionFromOffsets", inputs_of::from_offsets,
     make_node<Attention<Places::offsets>>},
    {"Sample", inputs_of::sample, make_node<Sampling>},
    {"Swish", inputs_of::activation, make_node<Elementwise<Activation::swish>>},
    {"HardSwish", inputs_of::activation, make_node<Elementwise<Activation::hard_swish>>},
};

/// Null if there is none.
constexpr const Kind* find_kind(std::string_view name) {
  for (const Kind& kind : kinds) {
    if (kind.name == name) return &kind;
  }
  return nullptr;
}

/// `Ts` are the element types that the engine has.
template <Scalar... Ts>
Status read(const Kind& kind, const AttributeSource& source, std::unique_ptr<const Node>& node) {
  Attributes attributes(source);
  node = kind.make(attributes, operators_for<Ts...>);
  return attributes.finish();
}

/// Checks the inputs, names them and adds the absent ones. `tasks` is the most that a run will
/// have.
inline Status bind(const Kind& kind, const Node& node, Inputs& inputs, int tasks, Bound& bound) {
  if (inputs.size() > kind.inputs.size()) {
    return refusal("inputs: there must be at most ", kind.inputs.size(), ", but there are ",
                   inputs.size());
  }
  inputs.resize(kind.inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const auto& [name, role] = kind.inputs[i];
    const Element element = inputs[i].element;
    inputs[i].name = name;
    if (element == Element::absent) {
      if (role != Role::optional_weights) return refusal(name, ": is missing");
    } else if (role == Role::integers) {
      if (element != Element::int32 && element != Element::int64)
        return refusal(name, ": must hold int64 or int32");
    } else if (element != Element::float32 && element != Element::float16) {
      return refusal(name, ": must hold float32 or float16");
    } else if (element != inputs[0].element) {
      return refusal(name, ": must have the type of ", inputs[0].name);
    }
  }
  bound = {};
  DCNOPS_TRY(node.bind(inputs, tasks, bound));
  for (std::size_t i = bound.blockable; i < inputs.size(); ++i) {
    if (inputs[i].channel_block != 1)
      return refusal(inputs[i].name, ": must be dense, but is in channel blocks");
  }
  return {};
}

/// Whether packed weights can be kept, given which inputs are constant.
template <class IsConstant>
bool has_constant_weights(const Kind& kind, const Inputs& inputs, IsConstant is_constant) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (kind.inputs[i].role >= Role::weights && inputs[i].present() && !is_constant(i))
      return false;
  }
  return true;
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
