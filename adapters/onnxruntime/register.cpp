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

constexpr NodeType node_types[] = {
    {"custom.op.dcn", "DeformableConv", "ttto", make_v1_node},
    {"custom.op.dcn", "DCNv2", "tttto", make_v2_node},
    {"custom.op.dcn", "DCNv2Packed", "ttto", make_packed_v2_node},
    {"custom.op.dcn", "DCNv3", "ttt", make_v3_node},
    {"custom.op.dcn", "DCNv4", "tt", make_v4_node},
    {"custom.op.dcn", "DeformableAttention", "tiitt", make_attention_node},
    {"custom.op.dcn", "Swish", "t", make_swish_node},
    {"custom.op.dcn", "HardSwish", "t", make_hard_swish_node},
    {"mmcv", "MMCVDeformConv2d", "ttto", make_v1_node},
    {"mmcv", "MMCVModulatedDeformConv2d", "tttto", make_v2_node},
    {"mmcv", "MMCVMultiScaleDeformableAttention", "tiitt", make_attention_node},
    {"mmcv", "TRTDCNv3", "ttt", make_v3_node},
    {"mmdeploy", "MMCVDeformConv2d", "ttto", make_v1_node},
    {"mmdeploy", "MMCVModulatedDeformConv2d", "tttto", make_v2_node},
    {"mmdeploy", "MMCVMultiScaleDeformableAttention", "tiitt", make_attention_node},
    {"mmdeploy", "TRTDCNv3", "ttt", make_v3_node},
};

// These have no destructor: a host's static session may call them after ours have run.
constinit std::optional<Operator> operators[2 * std::size(node_types)];

/// The operators by domain. Session options borrow these until the library is unloaded.
class Registry {
 public:
  explicit Registry(const OrtApiBase& runtime) {
    int version = 0;
    if (std::sscanf(runtime.GetVersionString(), "1.%d", &version) != 1) version = INT_MAX;
    std::optional<Operator>* slot = operators;
    for (const NodeType& type : node_types) {
      for (const auto element :
           {ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT, ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT16}) {
        const Operator& op = slot++->emplace(type, element, version);
        check(api->CustomOpDomain_Add(domain(type.domain), &op));
      }
    }
  }

  void add_to(OrtSessionOptions* options) const {
    // A session refuses options that hold a domain twice.
    const char* const mark = "dcnops.registered";
    if (query<int>(api->HasSessionConfigEntry, options, mark) != 0) return;
    for (const auto& entry : domains_) check(api->AddCustomOpDomain(options, entry.second.get()));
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
