// Reads a node's attributes, under any of the exporters' spellings.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "dcnops/detail/node/text.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

/// An attribute's value. A single int is a list of one; a type that no node takes is `monostate`.
using Value = std::variant<std::monostate, Ints, float, std::string>;

/// What an engine knows of a node's attributes.
struct AttributeSource {
  std::function<std::optional<Value>(const char* name)> find;
  /// Those that the node has. An engine that cannot list them gives any that it may have.
  std::span<const char* const> names;
};

/// Keeps the first error, and what was asked for, so that `finish` can refuse the rest.
class Attributes {
 public:
  using Names = std::initializer_list<const char*>;

  explicit Attributes(const AttributeSource& source) : source_(source) {}

  template <class... Parts>
  void fail(const Parts&... parts) {
    check(refusal(parts...));
  }

  void check(const Status& status) {
    if (status_) status_ = status;
  }

  /// An int, ints or digits, each from `least` to `max_extent`. Empty when absent.
  Ints ints(Names spellings, std::int64_t least = 1) {
    Ints found;
    const char* found_as = nullptr;
    for (const char* name : spellings) {
      const std::optional<Value> value = take(name);
      if (!value) continue;
      const Ints numbers = as_ints(name, *value);
      for (const std::int64_t number : numbers) {
        if (number >= least && number <= max_extent) continue;
        fail("attribute ", name, ": must be from ", least, " to ", max_extent, ", but holds ",
             number);
        return {};
      }
      if (found_as != nullptr && numbers != found) {
        fail("attributes ", found_as, " and ", name, ": must agree, but are ", found, " and ",
             numbers);
      }
      found = numbers;
      found_as = name;
    }
    return found;
  }

  std::optional<std::int64_t> number(Names spellings, std::int64_t least = 1) {
    const Ints numbers = ints(spellings, least);
    if (numbers.size() == 1) return numbers[0];
    if (!numbers.empty())
      fail("attribute ", *spellings.begin(), ": must be one number, but is ", numbers);
    return std::nullopt;
  }

  /// From one number or two, or from the first spelling with `_h` and `_w` appended.
  std::optional<Size2> pair(Names spellings, std::int64_t least = 1) {
    const std::string stem = *spellings.begin();
    const Ints both = ints(spellings, least);
    const auto h = number({(stem + "_h").c_str()}, least);
    const auto w = number({(stem + "_w").c_str()}, least);
    if (both.size() > 2)
      fail("attribute ", stem, ": only 2-D layers are supported, but it is ", both);
    if (h && w && both.empty()) return Size2{*h, *w};
    if (h || w) fail("attribute ", stem, ": give either it, or both ", stem, "_h and ", stem, "_w");
    if (both.empty()) return std::nullopt;
    return Size2{both.front(), both.back()};
  }

  std::optional<float> real(const char* name) {
    const std::optional<Value> value = take(name);
    if (!value) return std::nullopt;
    if (const auto* real = std::get_if<float>(&*value)) return *real;
    const auto* numbers = std::get_if<Ints>(&*value);
    if (numbers != nullptr && numbers->size() == 1) return static_cast<float>(numbers->front());
    fail("attribute ", name, ": must be one number");
    return std::nullopt;
  }

  bool flag(const char* name) {
    const std::optional<Value> value = take(name);
    const Ints numbers = value ? as_ints(name, *value) : Ints{0};
    if (numbers != Ints{0} && numbers != Ints{1})
      fail("attribute ", name, ": must be 0 or 1, but is ", numbers);
    return numbers == Ints{1};
  }

  /// The position of a string among `choices`, which are in the order of `Enum`.
  template <class Enum>
  Enum choice(const char* name, Names choices, Enum absent) {
    const std::optional<Value> value = take(name);
    if (!value) return absent;
    const auto* given = std::get_if<std::string>(&*value);
    std::string list;
    for (const char* const& candidate : choices) {
      if (given != nullptr && *given == candidate)
        return static_cast<Enum>(&candidate - choices.begin());
      list += (list.empty() ? "'" : ", '") + text(candidate) + "'";
    }
    fail("attribute ", name, ": must be one of ", list, ", but is ",
         given != nullptr ? "'" + printable(*given) + "'" : "no string");
    return absent;
  }

  Border border() { return choice("border", {"zero", "clamp", "clamp_inside"}, Border::zero); }
  Layout layout(Layout absent) { return choice("layout", {"nchw", "nhwc"}, absent); }

  template <class Params>
  void activation(Params& params) {
    params.activation =
        choice("activation",
               {"none", "relu", "leaky_relu", "clip", "sigmoid", "swish", "hard_swish", "mish"},
               Activation::none);
    params.activation_alpha = real("activation_alpha");
    params.activation_beta = real("activation_beta");
  }

  /// The first error, or else one for an attribute that nothing has read and so would be ignored.
  Status finish() {
    for (const char* name : source_.names) {
      if (std::find(taken_.begin(), taken_.end(), name) == taken_.end() && source_.find(name)) {
        // It goes first: a misspelt name is also what makes a required one absent.
        return refusal("attribute ", printable(name), ": this operator does not take it");
      }
    }
    return status_;
  }

 private:
  std::optional<Value> take(const char* name) {
    taken_.emplace_back(name);
    return source_.find(name);
  }

  Ints as_ints(const char* name, const Value& value) {
    if (const auto* numbers = std::get_if<Ints>(&value)) return *numbers;
    if (const auto* digits = std::get_if<std::string>(&value)) {
      std::int64_t number = 0;
      const char* const end = digits->data() + digits->size();
      const auto parsed = std::from_chars(digits->data(), end, number);
      if (parsed.ec == std::errc{} && parsed.ptr == end) return {number};
    }
    fail("attribute ", name, ": must hold whole numbers");
    return {};
  }

  const AttributeSource& source_;
  std::vector<std::string> taken_{"form", "im2col_step", "name"};  // these never change a result
  Status status_;
};

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
