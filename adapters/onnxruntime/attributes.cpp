#include "attributes.hpp"

#include <algorithm>
#include <charconv>

namespace dcnops::ort {
namespace {

// The C API cannot list a node's attributes, so `finish` asks for each name that our nodes, their
// dialects or their standard relatives use. `im2col_step` and `name` never change a result.
constexpr const char* known_names[] = {
    // clang-format off
    "kernel", "kernel_shape", "kernel_size", "kernel_h", "kernel_w",
    "stride", "strides", "stride_h", "stride_w",
    "dilation", "dilations", "dilation_h", "dilation_w",
    "pad", "pads", "padding", "pad_h", "pad_w", "padding_h", "padding_w", "auto_pad",
    "group", "groups", "group_channels", "channels", "out_channels",
    "offset_group", "offset_groups", "deform_group", "deform_groups", "deformable_group",
    "deformable_groups",
    "offset_scale", "remove_center", "softmax", "mask_logits", "points", "bias",
    "border", "layout", "data_format", "activation", "activation_alpha", "activation_beta",
    "alpha", "beta",
    // No node takes these.
    "info", "pads_begin", "pads_end", "output_padding", "padding_mode", "mode", "align_corners",
    "bilinear_interpolation_pad", "center_feature_scale", "use_mask", "no_bias", "with_bias",
    "num_heads", "num_levels", "num_points",
    // clang-format on
};

Ints as_ints(const char* name, const Value& value) {
  if (const auto* numbers = std::get_if<Ints>(&value)) return *numbers;
  if (const auto* digits = std::get_if<std::string>(&value)) {
    std::int64_t number = 0;
    const char* const end = digits->data() + digits->size();
    const auto parsed = std::from_chars(digits->data(), end, number);
    if (parsed.ec == std::errc{} && parsed.ptr == end) return {number};
  }
  fail("attribute ", name, ": must hold whole numbers");
}

/// For a message: Python cannot raise one that is not UTF-8, and a terminal obeys control codes.
std::string printable(std::string string) {
  std::ranges::replace_if(
      string, [](char c) { return c < ' ' || c > '~'; }, '?');
  return string;
}

}  // namespace

std::optional<Value> Attributes::take(const char* name) {
  taken_.emplace_back(name);
  return lookup_(name);
}

Ints Attributes::ints(Names spellings, std::int64_t least) {
  Ints found;
  const char* found_as = nullptr;
  for (const char* name : spellings) {
    const std::optional<Value> value = take(name);
    if (!value) continue;
    const Ints numbers = as_ints(name, *value);
    for (const std::int64_t number : numbers) {
      if (number >= least && number < extent_limit) continue;
      fail("attribute ", name, ": must be from ", least, " to ", extent_limit - 1, ", but holds ",
           number);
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

std::optional<std::int64_t> Attributes::number(Names spellings, std::int64_t least) {
  const Ints numbers = ints(spellings, least);
  if (numbers.empty()) return std::nullopt;
  if (numbers.size() == 1) return numbers[0];
  fail("attribute ", *spellings.begin(), ": must be one number, but is ", numbers);
}

std::optional<Size2> Attributes::pair(Names spellings, std::int64_t least) {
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

std::optional<float> Attributes::real(const char* name) {
  const std::optional<Value> value = take(name);
  if (!value) return std::nullopt;
  if (const auto* real = std::get_if<float>(&*value)) return *real;
  const auto* numbers = std::get_if<Ints>(&*value);
  if (numbers == nullptr || numbers->size() != 1) fail("attribute ", name, ": must be one number");
  return static_cast<float>(numbers->front());
}

bool Attributes::flag(const char* name) {
  const std::optional<Value> value = take(name);
  const Ints numbers = value ? as_ints(name, *value) : Ints{0};
  if (numbers == Ints{0} || numbers == Ints{1}) return numbers[0] == 1;
  fail("attribute ", name, ": must be 0 or 1, but is ", numbers);
}

std::size_t Attributes::choice(const char* name, Names choices, std::size_t absent) {
  const std::optional<Value> value = take(name);
  if (!value) return absent;
  const auto* given = std::get_if<std::string>(&*value);
  std::string list;
  for (const char* const& candidate : choices) {
    if (given != nullptr && *given == candidate) {
      return static_cast<std::size_t>(&candidate - choices.begin());
    }
    list += (list.empty() ? "'" : ", '") + text(candidate) + "'";
  }
  fail("attribute ", name, ": must be one of ", list, ", but is ",
       given != nullptr ? "'" + printable(*given) + "'" : "no string");
}

// The choices of these three are in the order of their enumerations.

Border Attributes::border() {
  return static_cast<Border>(choice("border", {"zero", "clamp", "clamp_inside"}));
}

Layout Attributes::layout(Layout absent) {
  return static_cast<Layout>(choice("layout", {"nchw", "nhwc"}, static_cast<std::size_t>(absent)));
}

Activation Attributes::activation_kind() {
  return static_cast<Activation>(choice("activation", {"none", "relu", "leaky_relu", "clip",
                                                       "sigmoid", "swish", "hard_swish", "mish"}));
}

void Attributes::finish() {
  for (const char* name : known_names) {
    if (std::find(taken_.begin(), taken_.end(), name) == taken_.end() && lookup_(name)) {
      fail("attribute ", name, ": this operator does not take it");
    }
  }
}

}  // namespace dcnops::ort
