// ONNX Runtime's C API, with failures as exceptions. None of them leaves the plug-in.
#pragma once

#include <onnxruntime_c_api.h>

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

#include "dcnops/detail/node/text.hpp"

namespace dcnops::ort {

namespace node = detail::node;

/// Nothing newer is called, whatever the header's version, so one binary suits 1.17 and later.
inline constexpr std::uint32_t api_version = 17;

/// Set by the first registration.
inline const OrtApi* api = nullptr;

using node::Ints, node::text;

template <class T>
using Owned = std::unique_ptr<T, void(ORT_API_CALL*)(T*)>;

/// Releases the status.
inline bool succeeded(OrtStatus* status) {
  if (status != nullptr) api->ReleaseStatus(status);
  return status == nullptr;
}

inline void check(OrtStatus* status) {
  if (status == nullptr) return;
  const Owned<OrtStatus> owned(status, api->ReleaseStatus);
  throw std::runtime_error(api->GetErrorMessage(status));
}

inline void check(const Status& status) {
  if (!status) throw std::invalid_argument(status.message());
}

/// Calls an API function whose last parameter receives a `T`.
template <class T, class Function, class... Arguments>
T query(Function function, Arguments... arguments) {
  T result{};
  check(function(arguments..., &result));
  return result;
}

/// Calls one that fills a string, first for the size.
template <class Function, class... Arguments>
std::string query_string(Function function, Arguments... arguments) {
  auto size = query<std::size_t>(function, arguments..., nullptr);
  std::string result(size, '\0');
  check(function(arguments..., result.data(), &size));
  result.pop_back();  // the size counts a final NUL
  return result;
}

/// The extents of a tensor. Those that shape inference does not know are negative.
inline Ints extents_of(const OrtTensorTypeAndShapeInfo* info) {
  Ints extents(query<std::size_t>(api->GetDimensionsCount, info));
  if (!extents.empty()) check(api->GetDimensions(info, extents.data(), extents.size()));
  return extents;
}

}  // namespace dcnops::ort
