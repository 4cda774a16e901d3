// Reads a node's attributes, under any of the exporters' spellings.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "api.hpp"
#include "dcnops/core/params.hpp"
#include "dcnops/core/view.hpp"

namespace dcnops::ort {

/// An attribute's value. A single int is a list of one; a type that no node takes is `monostate`.
using Value = std::variant<std::monostate, Ints, float, std::string>;

/// Finds an attribute by name. Kernels and shape inference reach them through different calls.
using Lookup = std::function<std::optional<Value>(const char*)>;
Lookup lookup_in(const OrtKernelInfo* info);
Lookup lookup_in(const OrtShapeInferContext* context);

/// Keeps track of what was asked for, so that `finish` can refuse the rest.
class Attributes {
 public:
  using Names = std::initializer_list<const char*>;

  explicit Attributes(Lookup lookup) : lookup_(std::move(lookup)) {}

  /// An int, ints or digits, each in [least, extent_limit). Empty when absent.
  Ints ints(Names spellings, std::int64_t least = 1);
  std::optional<std::int64_t> number(Names spellings, std::int64_t least = 1);

  /// From one number or two, or from the first spelling with `_h` and `_w` appended.
  std::optional<Size2> pair(Names spellings, std::int64_t least = 1);

  std::optional<float> real(const char* name);
  bool flag(const char* name);

  /// The position of a string among `choices`.
  std::size_t choice(const char* name, Names choices, std::size_t absent = 0);

  Border border();
  Layout layout(Layout absent);

  template <class Params>
  void activation(Params& params) {
    params.activation = activation_kind();
    params.activation_alpha = real("activation_alpha");
    params.activation_beta = real("activation_beta");
  }

  /// Fails if the node has an attribute that changes some operator's result and was not asked for.
  void finish();

 private:
  std::optional<Value> take(const char* name);
  Activation activation_kind();

  Lookup lookup_;
  std::vector<std::string> taken_;
};

}  // namespace dcnops::ort
