// Fetches attributes of unknown type, by trying each type in turn.
#include "attributes.hpp"

#include <cstring>

#include "dcnops/detail/node/names.hpp"

namespace dcnops::ort {
namespace {

using node::Value;

std::optional<Value> find_attribute(const OrtKernelInfo* info, const char* name) {
  std::int64_t number = 0;
  const Owned<OrtStatus> not_an_int(api->KernelInfoGetAttribute_int64(info, name, &number),
                                    api->ReleaseStatus);
  if (!not_an_int) return Ints{number};
  float real = 0;
  if (succeeded(api->KernelInfoGetAttribute_float(info, name, &real))) return real;
  std::size_t size = 0;
  if (succeeded(api->KernelInfoGetAttribute_string(info, name, nullptr, &size))) {
    return query_string(api->KernelInfoGetAttribute_string, info, name);
  }
  // Older runtimes read any other type as an empty list.
  if (succeeded(api->KernelInfoGetAttributeArray_int64(info, name, nullptr, &size))) {
    if (size == 0) return Value{};
    Ints numbers(size);
    check(api->KernelInfoGetAttributeArray_int64(info, name, numbers.data(), &size));
    return numbers;
  }
  // Only the message tells an attribute of yet another type from an absent one.
  if (std::strstr(api->GetErrorMessage(not_an_int.get()), "type don't match")) return Value{};
  return std::nullopt;
}

/// Empty if the attribute has another type.
template <class List>
List read_list(const OrtOpAttr* attribute, OrtOpAttrType type) {
  typename List::value_type none{};
  std::size_t bytes = 0;
  succeeded(api->ReadOpAttr(attribute, type, &none, 0, &bytes));  // fails, but gives the size
  List list(bytes / sizeof(none), none);
  if (bytes != 0 && succeeded(api->ReadOpAttr(attribute, type, list.data(), bytes, &bytes))) {
    return list;
  }
  return {};
}

std::optional<Value> find_attribute(const OrtShapeInferContext* context, const char* name) {
  const OrtOpAttr* attribute = nullptr;
  if (!succeeded(api->ShapeInferContext_GetAttribute(context, name, &attribute)) ||
      attribute == nullptr) {
    return std::nullopt;
  }
  const auto read = [&](OrtOpAttrType type, auto& value) {
    std::size_t bytes = 0;
    return succeeded(api->ReadOpAttr(attribute, type, &value, sizeof(value), &bytes));
  };
  if (std::int64_t number = 0; read(ORT_OP_ATTR_INT, number)) return Ints{number};
  if (float real = 0; read(ORT_OP_ATTR_FLOAT, real)) return real;
  if (auto numbers = read_list<Ints>(attribute, ORT_OP_ATTR_INTS); !numbers.empty()) return numbers;
  auto string = read_list<std::string>(attribute, ORT_OP_ATTR_STRING);
  if (string.ends_with('\0')) string.pop_back();  // older runtimes add it
  return string;
}

}  // namespace

node::AttributeSource attributes_in(const OrtKernelInfo* info) {
  return {[info](const char* name) { return find_attribute(info, name); }, node::known_names};
}

node::AttributeSource attributes_in(const OrtShapeInferContext* context) {
  return {[context](const char* name) { return find_attribute(context, name); }, node::known_names};
}

}  // namespace dcnops::ort
