// Makes operators, and packs their weights.
#include <new>
#include <optional>
#include <type_traits>

#include "dcnops/detail/base/fingerprint.hpp"
#include "dcnops/isa.hpp"
#include "dcnops/version.hpp"
#include "operator.hpp"

namespace dcnops::c {
namespace {

static_assert(DCNOPS_ACTIVATION_MISH == static_cast<int>(Activation::mish));
static_assert(DCNOPS_ISA_VSX == static_cast<int>(Isa::vsx));

std::optional<float> optional(const float* value) {
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

/// What the params of v1 to v4 share.
template <class Params, class Given>
Params window_and_activation(const Given& p) {
  return {.stride = {p.stride[0], p.stride[1]},
          .padding = {p.padding[0], p.padding[1], p.padding[2], p.padding[3]},
          .dilation = {p.dilation[0], p.dilation[1]},
          .groups = p.groups,
          .activation = static_cast<Activation>(p.activation),
          .activation_alpha = optional(p.activation_alpha),
          .activation_beta = optional(p.activation_beta)};
}

template <class Op>
Result<Op> make(const dcnops_conv_params& p, const Options& options) {
  auto params = window_and_activation<DeformConvParams>(p);
  params.offset_groups = p.offset_groups;
  params.mask_is_logits = p.mask_is_logits != 0;
  params.precision = static_cast<Precision>(p.precision);
  if constexpr (std::is_same_v<Op, AnyDeformModule>) {
    return make_any_deform_module<float, half>(params, shape_of(p.weights_shape), options);
  } else {
    return make_any_deform_conv<float, half>(params, shape_of(p.weights_shape), options);
  }
}

template <class Op>
Result<AnyDcnV3> make(const dcnops_dcn_v3_params& p, const Options& options) {
  auto params = window_and_activation<DcnV3Params>(p);
  params.kernel = {p.kernel[0], p.kernel[1]};
  params.offset_scale = p.offset_scale;
  params.remove_center = p.remove_center != 0;
  params.softmax = p.softmax != 0;
  return make_any_dcn_v3<float, half>(params, options);
}

template <class Op>
Result<Op> make(const dcnops_attention_params& p, const Options& options) {
  return make_any_deform_attention<float, half>({p.heads, p.softmax != 0, optional(p.box_scale)},
                                                options);
}

template <class Op>
Result<Op> make(const dcnops_sample_params& p, const Options& options) {
  return make_any_sample<float, half>({static_cast<Coordinates>(p.coordinates)}, options);
}

template <class Op, class Params>
dcnops_status create(const Params* params, const dcnops_options* options, dcnops_operator** op,
                     dcnops_error* message) {
  return report(message, [&]() -> Status {
    DCNOPS_TRY(check_struct("params", params));
    DCNOPS_TRY(check_struct("options", options));
    DCNOPS_TRY(check_given("op", op));
    const auto made =
        make<Op>(*params, {{static_cast<Type>(options->type), static_cast<Layout>(options->layout)},
                           static_cast<Border>(options->border),
                           static_cast<Isa>(options->max_isa)});
    DCNOPS_TRY(made.status());
    auto* const handle = new (std::nothrow) dcnops_operator{Op{*made}};
    if (handle == nullptr) return error(StatusCode::out_of_memory, "op: could not allocate it");
    *op = handle;
    return {};
  });
}

/// Asks a module or a convolution. Any other operator answers as an empty convolution does.
template <class Ask>
auto of_weights(const dcnops_operator* op, Ask ask) {
  if (const auto* const whole = as<AnyDeformModule>(op)) return ask(*whole);
  const auto* const conv = as<AnyDeformConv>(op);
  return ask(conv != nullptr ? *conv : AnyDeformConv{});
}

}  // namespace
}  // namespace dcnops::c

using namespace dcnops;

#define DCNOPS_QUOTE(a, b, c) #a "." #b "." #c
#define DCNOPS_VERSION_TEXT(a, b, c) DCNOPS_QUOTE(a, b, c)

const char* dcnops_version() {
  return DCNOPS_VERSION_TEXT(DCNOPS_VERSION_MAJOR, DCNOPS_VERSION_MINOR, DCNOPS_VERSION_PATCH);
}

const char* dcnops_isa_name() { return isa_name(); }

dcnops_status dcnops_create_deform_conv(const dcnops_conv_params* params,
                                        const dcnops_options* options, dcnops_operator** op,
                                        dcnops_error* error) {
  return c::create<AnyDeformConv>(params, options, op, error);
}

dcnops_status dcnops_create_deform_module(const dcnops_conv_params* params,
                                          const dcnops_options* options, dcnops_operator** op,
                                          dcnops_error* error) {
  return c::create<AnyDeformModule>(params, options, op, error);
}

dcnops_status dcnops_create_dcn_v3(const dcnops_dcn_v3_params* params,
                                   const dcnops_options* options, dcnops_operator** op,
                                   dcnops_error* error) {
  return c::create<AnyDcnV3>(params, options, op, error);
}

dcnops_status dcnops_create_dcn_v4(const dcnops_dcn_v3_params* params,
                                   const dcnops_options* options, dcnops_operator** op,
                                   dcnops_error* error) {
  return c::create<c::AnyDcnV4>(params, options, op, error);
}

dcnops_status dcnops_create_deform_attention(const dcnops_attention_params* params,
                                             const dcnops_options* options, dcnops_operator** op,
                                             dcnops_error* error) {
  return c::create<AnyDeformAttention>(params, options, op, error);
}

dcnops_status dcnops_create_sample(const dcnops_sample_params* params,
                                   const dcnops_options* options, dcnops_operator** op,
                                   dcnops_error* error) {
  return c::create<AnySample>(params, options, op, error);
}

void dcnops_destroy(dcnops_operator* op) { delete op; }

int32_t dcnops_precision(const dcnops_operator* op) {
  return dcnops_packed_precision(op, nullptr, 0);
}

const char* dcnops_product_name(const dcnops_operator* op) {
  return dcnops_packed_product_name(op, nullptr, 0);
}

int32_t dcnops_packed_precision(const dcnops_operator* op, const void* packed,
                                size_t packed_bytes) {
  return c::of_weights(op, [&](const auto& any) {
    return static_cast<int32_t>(any.precision(c::bytes(packed, packed_bytes)));
  });
}

const char* dcnops_packed_product_name(const dcnops_operator* op, const void* packed,
                                       size_t packed_bytes) {
  return c::of_weights(
      op, [&](const auto& any) { return any.product_name(c::bytes(packed, packed_bytes)); });
}

uint64_t dcnops_fingerprint(const void* data, size_t bytes) {
  return detail::fingerprint(data, bytes);
}

size_t dcnops_packed_bytes(const dcnops_operator* op) {
  return c::of_weights(op, [](const auto& any) { return any.packed_bytes(); });
}

dcnops_status dcnops_pack(const dcnops_operator* op, int32_t type, const void* weights,
                          size_t weights_bytes, const void* bias, size_t bias_bytes, void* packed,
                          size_t packed_bytes, dcnops_error* error) {
  return c::report(error, [&] {
    const auto* const conv = c::as<AnyDeformConv>(op);
    if (c::as<AnyDeformModule>(op) != nullptr)
      return c::error(StatusCode::invalid_argument, "op: is a module; call dcnops_pack_module");
    if (conv == nullptr) return c::error(StatusCode::invalid_argument, "op: is no convolution");
    return conv->pack(
        {c::bytes(weights, weights_bytes), c::bytes(bias, bias_bytes), static_cast<Type>(type)},
        c::bytes(packed, packed_bytes));
  });
}

dcnops_status dcnops_pack_module(const dcnops_operator* op, int32_t type,
                                 const void* offset_weights, size_t offset_weights_bytes,
                                 const void* offset_bias, size_t offset_bias_bytes,
                                 const void* weights, size_t weights_bytes, const void* bias,
                                 size_t bias_bytes, void* packed, size_t packed_bytes,
                                 dcnops_error* error) {
  return c::report(error, [&] {
    const auto* const whole = c::as<AnyDeformModule>(op);
    if (whole == nullptr) return c::error(StatusCode::invalid_argument, "op: is no module");
    return whole->pack(
        {c::bytes(offset_weights, offset_weights_bytes), c::bytes(offset_bias, offset_bias_bytes),
         static_cast<Type>(type)},
        {c::bytes(weights, weights_bytes), c::bytes(bias, bias_bytes), static_cast<Type>(type)},
        c::bytes(packed, packed_bytes));
  });
}
