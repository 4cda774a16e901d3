// Builds error messages without allocating.
#pragma once

#include <concepts>
#include <cstdint>

#include "dcnops/core/format.hpp"
#include "dcnops/core/status.hpp"

#define DCNOPS_TRY(expression)                                                   \
  do {                                                                           \
    if (const ::dcnops::Status failure = (expression); !failure) return failure; \
  } while (false)

namespace dcnops::detail::inline DCNOPS_TARGET {

class Message {
 public:
  DCNOPS_COLD void add(const char* text) noexcept {
    while (*text != '\0' && length_ < Status::max_length) text_[length_++] = *text++;
  }

  template <std::integral Integer>
  DCNOPS_COLD void add(Integer number) noexcept {
    const bool negative = number < Integer{1} && number != 0;
    auto magnitude = static_cast<std::uint64_t>(number);
    if (negative) magnitude = 0 - magnitude;
    char digits[22] = {};
    char* first = digits + 21;
    do *--first = static_cast<char>('0' + magnitude % 10);
    while ((magnitude /= 10) != 0);
    if (negative) *--first = '-';
    add(first);
  }

  DCNOPS_COLD void add(Type type) noexcept { add(type == Type::float16 ? "float16" : "float32"); }
  DCNOPS_COLD void add(Layout layout) noexcept { add(layout == Layout::nhwc ? "NHWC" : "NCHW"); }
  DCNOPS_COLD void add(const Size2& s) noexcept { add_all(s.h, "x", s.w); }
  DCNOPS_COLD void add(const Shape& s) noexcept {
    add_all("(", s.n, ", ", s.c, ", ", s.h, ", ", s.w, ")");
  }
  DCNOPS_COLD void add(const Strides& s) noexcept { add(Shape{s.n, s.c, s.h, s.w}); }
  DCNOPS_COLD void add(const Padding& p) noexcept { add(Shape{p.top, p.left, p.bottom, p.right}); }
  DCNOPS_COLD void add(const SequenceShape& s) noexcept {
    add_all("(", s.n, ", ", s.length, ", ", s.c, ")");
  }

  template <class... Parts>
  void add_all(Parts... parts) noexcept {
    (add(parts), ...);
  }

  DCNOPS_COLD Status status(StatusCode code) const noexcept { return {code, text_}; }

 private:
  char text_[Status::max_length + 1] = {};
  int length_ = 0;
};

/// An error whose message is the parts in a row. By convention it starts with the argument's name.
template <class... Parts>
DCNOPS_COLD Status error(StatusCode code, Parts... parts) noexcept {
  Message message;
  message.add_all(parts...);
  return message.status(code);
}

}  // namespace dcnops::detail::inline DCNOPS_TARGET
