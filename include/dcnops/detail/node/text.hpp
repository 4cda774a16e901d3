// The node rules' error messages, which hold lists and strings.
#pragma once

#include <cstdint>
#include <string>
#include <type_traits>
#include <vector>

#include "dcnops/detail/base/error.hpp"

namespace dcnops::detail::inline DCNOPS_TARGET::node {

using Ints = std::vector<std::int64_t>;

/// The core's bound on extents. Below it, the rules' own products cannot overflow.
inline constexpr std::int64_t max_extent = (std::int64_t{1} << 24) - 1;

inline std::string text(const std::string& part) { return part; }

template <class Number>
requires std::is_integral_v<Number> std::string text(Number part) { return std::to_string(part); }

inline std::string text(const Ints& part) {
  std::string list;
  for (const std::int64_t number : part) list += (list.empty() ? "" : ", ") + text(number);
  return "[" + list + "]";
}

/// Python cannot raise a message that is not UTF-8, and a terminal obeys control codes.
inline std::string printable(std::string string) {
  for (char& c : string) c = c < ' ' || c > '~' ? '?' : c;
  return string;
}

/// An error whose message is the parts in a row.
template <class... Parts>
Status refusal(const Parts&... parts) {
  return {StatusCode::invalid_argument, (text(parts) + ...).c_str()};
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET::node
