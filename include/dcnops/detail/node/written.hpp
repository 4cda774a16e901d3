// A node's attributes as one line of text, for engines whose files hold no typed attributes:
//   pads=1:1:1:1 activation=clip activation_alpha=0.0 activation_beta=inf
// Lists use colons, since a comma ends a line of TNN's. attribute_text.py writes it too.
#pragma once

#include <limits>
#include <locale>
#include <map>
#include <sstream>
#include <string>

#include "dcnops/detail/node/attributes.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

using Written = std::map<std::string, Value>;

/// Stands for a value of a type that no node takes.
inline constexpr const char* other_type = "?";

/// The host's locale may have a decimal comma.
inline std::stringstream plain_stream(const std::string& content = {}) {
  std::stringstream stream(content);
  stream.imbue(std::locale::classic());
  return stream;
}

inline Value parse_value(const std::string& word) {
  using Limits = std::numeric_limits<float>;
  if (word == other_type) return {};
  if (word == "inf" || word == "-inf") return (word == "inf" ? 1.0F : -1.0F) * Limits::infinity();
  if (word == "nan" || word == "-nan") return Limits::quiet_NaN();
  Ints numbers;
  std::stringstream list = plain_stream(word);
  for (std::int64_t number = 0; list >> number;) {
    numbers.push_back(number);
    if (list.eof()) return numbers;
    if (list.get() != ':') break;
  }
  std::stringstream single = plain_stream(word);
  if (float real = 0; single >> real && single.eof()) return real;
  return word;
}

inline Status parse_attributes(const std::string& line, Written& attributes) {
  std::stringstream words = plain_stream(line);
  for (std::string word; words >> word;) {
    const std::size_t sign = word.find('=');
    if (sign == std::string::npos)
      return refusal("attributes: each must be name=value, but one is ", printable(word));
    const std::string name = word.substr(0, sign);
    if (!attributes.emplace(name, parse_value(word.substr(sign + 1))).second)
      return refusal("attribute ", printable(name), ": is given twice");
  }
  return {};
}

inline std::string write_attributes(const Written& attributes) {
  std::stringstream line = plain_stream();
  line.precision(std::numeric_limits<float>::max_digits10);
  for (const auto& [name, value] : attributes) {
    line << (line.tellp() > 0 ? " " : "") << name << '=';
    if (const auto* real = std::get_if<float>(&value)) {
      line << std::showpoint << *real;
    } else if (const auto* string = std::get_if<std::string>(&value)) {
      for (const char c : printable(*string)) line << (c == ' ' ? '?' : c);
    } else if (const auto* numbers = std::get_if<Ints>(&value); numbers && !numbers->empty()) {
      for (const std::int64_t& each : *numbers)
        line << (&each == numbers->data() ? "" : ":") << each;
    } else {
      line << other_type;
    }
  }
  return line.str();
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
