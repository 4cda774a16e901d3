// What every function of the C interface does with its structs, threads and errors.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <span>

#include "dcnops/core/executor.hpp"
#include "dcnops/dcnops.h"
#include "dcnops/detail/base/error.hpp"

namespace dcnops::c {

using detail::error;

static_assert(DCNOPS_THREAD_FAILURE == static_cast<int>(StatusCode::thread_failure));
static_assert(sizeof(dcnops_error) == Status::max_length + 1);

/// Runs the body of a function, which returns a Status.
template <class Body>
dcnops_status report(dcnops_error* error, Body body) noexcept {
  const Status status = body();
  if (error != nullptr)
    std::memcpy(error->message, status.message(), std::strlen(status.message()) + 1);
  return static_cast<dcnops_status>(status.code());
}

inline Status check_given(const char* name, const void* pointer) noexcept {
  return pointer != nullptr ? Status{} : error(StatusCode::invalid_argument, name, ": is null");
}

/// A later header's struct will do, as long as it leaves its further members zero.
template <class Struct>
Status check_struct(const char* name, const Struct* given) noexcept {
  DCNOPS_TRY(check_given(name, given));
  constexpr std::size_t plausible = 4096;
  if (given->size < sizeof(Struct) || given->size > plausible) {
    return error(StatusCode::invalid_argument, name, ": its size must be ", sizeof(Struct),
                 ", but is ", given->size, "; start from its INIT macro");
  }
  const auto* const bytes = reinterpret_cast<const char*>(given);
  if (std::all_of(bytes + sizeof(Struct), bytes + given->size, [](char b) { return b == 0; }))
    return {};
  return error(StatusCode::invalid_argument, name,
               ": sets members that this version of dcnops lacks");
}

inline std::span<const std::byte> bytes(const void* data, std::size_t count) noexcept {
  return {static_cast<const std::byte*>(data), count};
}

inline std::span<std::byte> bytes(void* data, std::size_t count) noexcept {
  return {static_cast<std::byte*>(data), count};
}

/// Calls `use(executor)` on the caller's threads.
template <class Use>
Status with_threads(const dcnops_threads* threads, Use use) noexcept {
  if (threads == nullptr) return use(Executor{});
  DCNOPS_TRY(check_struct("threads", threads));
  if (threads->tasks > 1 && threads->fork_join == nullptr)
    return check_given("threads.fork_join", nullptr);
  bool failed = false;
  auto fork_join = [&](int count, Task task) noexcept {
    try {
      failed = failed || threads->fork_join(threads->user, count, task.function, task.context) != 0;
    } catch (...) {  // a C++ caller's
      failed = true;
    }
  };
  DCNOPS_TRY(use(Executor(threads->tasks, fork_join)));
  return failed ? error(StatusCode::thread_failure, "threads: the fork-join failed") : Status{};
}

}  // namespace dcnops::c
