// Turns a layer's run-time choices into calls of the templates.
#include "dcnops/dcnops.hpp"
#include "support/layer.hpp"
#include "support/routes.hpp"

namespace dcnops::test {
namespace {

template <class T, Layout L, class OffsetT>
struct Caller {
  const Layer& layer;
  const Problem& p = layer.problem;
  DeformTensors<T, L, OffsetT> deform{
      layer.input.view<const T, L>(), layer.offset.view<const OffsetT, L>(),
      layer.mask.view<const OffsetT, L>(), layer.output.view<T, L>()};
  DcnV4Tensors<T, L, OffsetT> v4{deform.input, deform.offset, deform.output};
  SampleTensors<T, L, OffsetT> grid{deform.input, layer.offset.view<const OffsetT, Layout::nhwc>(),
                                    deform.output};
  AttentionTensors<T, OffsetT> attention{layer.input.sequence<const T>(),
                                         p.levels,
                                         layer.offset.sequence<const OffsetT>(),
                                         layer.mask.sequence<const OffsetT>(),
                                         layer.output.sequence<T>(),
                                         layer.references.sequence<const OffsetT>()};
  Weights<T> weights{layer.weights.span<const T>(), layer.weights.shape()};
  std::span<const T> bias = layer.bias.span<const T>();
  ModuleTensors<T, L> whole{deform.input, deform.output};
  Weights<T> offset_weights{layer.offset_weights.span<const T>(), layer.offset_weights.shape()};
  std::span<const T> offset_bias = layer.offset_bias.span<const T>();

  template <Border B>
  Status one_call(Isa isa, const Executor& e) const {
    if (p.is_module)
      return deform_module<B>(whole, offset_weights, offset_bias, weights, bias, p.conv_params(), e,
                              isa);
    switch (p.op) {
      case Op::conv: return deform_conv<B>(deform, weights, bias, p.conv_params(), e, isa);
      case Op::v3: return dcn_v3<B>(deform, p.v3_params(), e, isa);
      case Op::v4: return dcn_v4<B>(v4, p.v3_params(), e, isa);
      case Op::attention: return deform_attention<B>(attention, p.attention_params(), e, isa);
      case Op::sample: break;
    }
    return sample<B>(grid, {p.coordinates}, e, isa);
  }

  static Shape as_shape(const Shape& shape) { return shape; }
  static Shape as_shape(const SequenceShape& s) { return {s.n, s.c, 1, s.length}; }

  /// The operator that `make` gives for the problem's border, with its tuning and its product.
  template <class Make>
  auto made(Make make) const {
    const auto op = with_border(p.border, make);
    auto spec = spec_of(*op);
    spec.tuning = p.tuning;
    if constexpr (requires { spec.product; }) {
      if (op && p.product != nullptr && !detail::has_one_panel(spec)) {
        spec.params.precision = p.product->precision();
        spec.product = spec.products[0] = p.product;
        spec.products[1] = p.may_widen ? spec.kernels->float_product : nullptr;
        spec.products[2] = nullptr;
        spec.narrowing = &detail::narrowing;
      }
    }
    return op ? decltype(op)(std::remove_cvref_t<decltype(*op)>(spec)) : op;
  }

  /// `rest` are the arguments of `run` that come between the tensors and the workspace.
  template <class Operator, class Planned, class Tensors, class... Rest>
  Prepared bind(const Result<Operator>& op, const Result<Planned>& plan, const Tensors& tensors,
                Rest... rest) const {
    if (!op || !plan) return {op ? plan.status() : op.status()};
    const Bytes workspace(plan->workspace_bytes, layer.allocate);
    return {{},
            op->isa(),
            as_shape(plan->output),
            {},
            workspace,
            [op = *op, tensors, rest..., memory = workspace.span()](const Executor& executor) {
              return op.run(tensors, rest..., memory, executor);
            },
            route_name(spec_of(*op), detail::prepare(spec_of(*op), any_tensors(tensors))->route)};
  }

  Prepared prepare_conv(Isa isa, int tasks) const {
    const auto op = made(
        [&]<Border B>() { return make_deform_conv<T, L, B>(p.conv_params(), weights.shape, isa); });
    const Bytes packed(op->packed_bytes(), layer.allocate);
    Prepared prepared = bind(op, op->plan(deform.input.shape, tasks), deform, packed.span());
    prepared.packed = packed;
    if (prepared.status) prepared.status = op->pack(weights.data, bias, packed.span());
    prepared.product = op->product_name(packed.span());
    return prepared;
  }

  Prepared prepare_module(Isa isa, int tasks) const {
    const auto op = made([&]<Border B>() {
      return make_deform_module<T, L, B>(p.conv_params(), weights.shape, isa);
    });
    const Bytes packed(op->packed_bytes(), layer.allocate);
    Prepared prepared = bind(op, op->plan(whole.input.shape, tasks), whole, packed.span());
    prepared.packed = packed;
    if (prepared.status)
      prepared.status =
          op->pack(offset_weights.data, offset_bias, weights.data, bias, packed.span());
    prepared.product = op->product_name(packed.span());
    return prepared;
  }

  Prepared prepare(Isa isa, int tasks) const {
    if (p.is_module) return prepare_module(isa, tasks);
    if (p.op == Op::conv) return prepare_conv(isa, tasks);
    if (p.op == Op::attention) {
      const auto op =
          made([&]<Border B>() { return make_deform_attention<T, B>(p.attention_params(), isa); });
      return bind(op, op->plan(attention.value.shape, p.grid.w, tasks), attention);
    }
    if (p.op == Op::sample) {
      const auto op = made([&]<Border B>() { return make_sample<T, L, B>({p.coordinates}, isa); });
      return bind(op, op->plan(deform.input.shape, p.grid, tasks), grid);
    }
    const auto op = made([&]<Border B>() { return make_dcn_v3<T, L, B>(p.v3_params(), isa); });
    const Result<Plan> plan = op->plan(deform.input.shape, tasks);
    return p.op == Op::v3 ? bind(op, plan, deform) : bind(op, plan, v4);
  }
};

template <class T, class OffsetT, class Use>
auto with_layout(const Layer& layer, Use use) {
  if (layer.problem.layout == Layout::nchw) return use(Caller<T, Layout::nchw, OffsetT>{layer});
  return use(Caller<T, Layout::nhwc, OffsetT>{layer});
}

template <class Use>
auto with_caller(const Layer& layer, Use use) {
  if (layer.problem.types == Types::single) return with_layout<float, float>(layer, use);
  if (layer.problem.types == Types::half) return with_layout<half, half>(layer, use);
  return with_layout<half, float>(layer, use);
}

}  // namespace

Prepared Layer::prepare(Isa max_isa, int tasks) const {
  return with_caller(*this, [&](const auto& caller) { return caller.prepare(max_isa, tasks); });
}

Status Layer::run_in_one_call(Isa max_isa, const Executor& executor) const {
  return with_caller(*this, [&](const auto& caller) {
    return with_border(problem.border,
                       [&]<Border B>() { return caller.template one_call<B>(max_isa, executor); });
  });
}

}  // namespace dcnops::test
