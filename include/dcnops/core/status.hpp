// Errors as values: nothing throws or allocates.
#pragma once

#include "dcnops/core/target.hpp"

namespace dcnops {

enum class StatusCode {
  ok,
  invalid_argument,
  shape_mismatch,
  buffer_too_small,
  too_large,        ///< past a stated limit
  overlap,          ///< memory that is written is also used for something else
  wrong_packing,    ///< the packed weights are not this operator's
  unsupported_isa,  ///< this build has no kernels within the cap
  out_of_memory,
  thread_failure,
};

/// Success, or an error whose message names the argument, the rule and the sizes.
class [[nodiscard]] Status {
 public:
  static constexpr int max_length = 239;

  DCNOPS_INLINE constexpr Status() noexcept { end_message(0); }
  DCNOPS_INLINE constexpr Status(StatusCode code, const char* message) noexcept : code_(code) {
    int length = 0;
    for (; length < max_length && message[length] != '\0'; ++length)
      message_[length] = message[length];
    end_message(length);
  }

  [[nodiscard]] DCNOPS_INLINE constexpr bool ok() const noexcept { return code_ == StatusCode::ok; }
  DCNOPS_INLINE constexpr explicit operator bool() const noexcept { return ok(); }
  [[nodiscard]] DCNOPS_INLINE constexpr StatusCode code() const noexcept { return code_; }

  /// Empty on success. It lives as long as this object.
  [[nodiscard]] DCNOPS_INLINE constexpr const char* message() const noexcept { return message_; }

 private:
  /// Clearing the rest would be most of the time that a small call takes. A constant has to.
  DCNOPS_INLINE constexpr void end_message(int length) noexcept {
    do message_[length] = '\0';
    while (__builtin_is_constant_evaluated() && ++length <= max_length);
  }

  StatusCode code_ = StatusCode::ok;
  char message_[max_length + 1];
};

/// A value, or the error that kept it from being made. After an error it holds a default value:
/// an empty plan, or an operator whose every call fails.
template <class T>
class [[nodiscard]] Result {
 public:
  DCNOPS_INLINE constexpr Result(const T& value) noexcept : value_(value) {}
  DCNOPS_INLINE constexpr Result(const Status& error) noexcept : status_(error) {}

  [[nodiscard]] DCNOPS_INLINE constexpr bool ok() const noexcept { return status_.ok(); }
  DCNOPS_INLINE constexpr explicit operator bool() const noexcept { return ok(); }
  [[nodiscard]] DCNOPS_INLINE constexpr const Status& status() const noexcept { return status_; }

  DCNOPS_INLINE constexpr const T& operator*() const noexcept { return value_; }
  DCNOPS_INLINE constexpr const T* operator->() const noexcept { return &value_; }

 private:
  Status status_{};
  T value_{};
};

}  // namespace dcnops
