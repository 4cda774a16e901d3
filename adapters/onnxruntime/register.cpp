// The plug-in's entry points, and the list of its nodes.
#include <climits>
#include <cstdio>
#include <map>
#include <optional>

#include "operator.hpp"

#ifdef _WIN32
#define DCNOPS_EXPORT extern "C" __declspec(dllexport)
#else
#define DCNOPS_EXPORT extern "C" __attribute__((visibility("default")))
#endif

namespace dcnops::ort {
namespace {

constexpr const char* own_domain = "custom.op.dcn";

/// Other projects' nodes that run as they are: their names, and ours.
constexpr const char* foreign_domains[] = {"mmcv", "mmdeploy"};
constexpr const char* foreign_nodes[][2] = {
    {"MMCVDeformConv2d", "DeformableConv"},
    {"MMCVModulatedDeformConv2d", "DCNv2"},
    {"MMCVMultiScaleDeformableAttention", "DeformableAttention"},
    {"TRTDCNv3", "DCNv3"},
};
constexpr std::size_t type_count =
    std::size(node::kinds) + std::size(foreign_domains) * std::size(foreign_nodes);

// These have no destructor: a host's static session may call them after ours have run.
constinit std::optional<Operator> operators[2 * type_count];

bool entry_is(const OrtSessionOptions* options, const char* key, char digit) {
  if (query<int>(api->HasSessionConfigEntry, options, key) == 0) return false;
  return query_string(api->GetSessionConfigEntry, options, key) == std::string(1, digit);
}

/// The operators by domain. Session options borrow these until the library is unloaded.
class Registry {
 public:
  explicit Registry(const OrtApiBase& runtime) {
    int version = 0;
    if (std::sscanf(runtime.GetVersionString(), "1.%d", &version) != 1) version = INT_MAX;
    std::optional<Operator>* slot = operators;
    const auto add = [&](const NodeType& type) {
      for (const auto element :
           {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16}) {
        const Operator& op = slot++->emplace(type, element, version);
        check(api->CustomOpDomain_Add(domain(type.domain), &op));
      }
    };
    for (const node::Kind& kind : node::kinds) add({own_domain, kind.name, &kind});
    for (const char* const name : foreign_domains) {
      for (const auto& [theirs, ours] : foreign_nodes) add({name, theirs, node::find_kind(ours)});
    }
  }

  void add_to(OrtSessionOptions* options) const {
    // A session refuses options that hold a domain twice, from us or from mmcv's own library.
    const char* const mark = "dcnops.registered";
    if (entry_is(options, mark, '1')) return;
    const bool foreign = !entry_is(options, "dcnops.foreign_domains", '0');
    for (const auto& [name, domain] : domains_) {
      if (foreign || name == own_domain) check(api->AddCustomOpDomain(options, domain.get()));
    }
    check(api->AddSessionConfigEntry(options, mark, "1"));
  }

 private:
  OrtCustomOpDomain* domain(const char* name) {
    auto& entry = domains_.try_emplace(name, nullptr, api->ReleaseCustomOpDomain).first->second;
    if (!entry) entry.reset(query<OrtCustomOpDomain*>(api->CreateCustomOpDomain, name));
    return entry.get();
  }

  std::map<std::string_view, Owned<OrtCustomOpDomain>> domains_;
};

OrtStatus* register_nodes(OrtSessionOptions* options, const OrtApiBase& runtime) noexcept {
  const OrtApi* const offered = runtime.GetApi(api_version);
  if (offered == nullptr) {
    char message[128];
    std::snprintf(message, sizeof(message),
                  "dcnops needs ONNX Runtime 1.%u or later, but this is %.40s", api_version,
                  runtime.GetVersionString());
    return runtime.GetApi(1)->CreateStatus(ORT_FAIL, message);
  }
  static const OrtApi* const first = api = offered;
  if (offered != first) {
    return offered->CreateStatus(ORT_FAIL,
                                 "dcnops already serves another ONNX Runtime in this process; "
                                 "give this one its own copy of the library");
  }
  try {
    static const Registry registry(runtime);
    registry.add_to(options);
    return nullptr;
  } catch (...) {
    return current_error("registration");
  }
}

}  // namespace
}  // namespace dcnops::ort

/// ONNX Runtime calls this when it loads the library.
DCNOPS_EXPORT OrtStatus* ORT_API_CALL RegisterCustomOps(OrtSessionOptions* options,
                                                        const OrtApiBase* runtime) {
  return dcnops::ort::register_nodes(options, *runtime);
}

/// The same under a name of its own, for hosts that link several plug-ins and use
/// RegisterCustomOpsUsingFunction.
DCNOPS_EXPORT OrtStatus* ORT_API_CALL DcnopsRegisterCustomOps(OrtSessionOptions* options,
                                                              const OrtApiBase* runtime) {
  return dcnops::ort::register_nodes(options, *runtime);
}
