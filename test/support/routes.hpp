// The routes by name, so that a test can say which one it means, and which never ran.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "dcnops/any.hpp"
#include "support/layer.hpp"

namespace dcnops::test {

/// Such as "sum from framed half slabs in passes".
inline std::string route_name(const detail::Route& route) {
  constexpr const char* reductions[] = {"product", "clustered", "depthwise", "sum"};
  if (route.reduction == detail::Reduction::few_planes) return "sum from few planes";
  if (route.images > 1) {
    const bool in_place = route.staging.storage == detail::Storage::in_place;
    return in_place ? "joined product in place" : "joined product from slabs";
  }
  const std::string name = reductions[static_cast<int>(route.reduction)];
  const auto& [storage, type, pass_slices, band_rows, band_tasks] = route.staging;
  if (storage == detail::Storage::in_place) {
    return name + (route.source.field.planar() ? " from planes" : " from pixels");
  }
  return name + (storage == detail::Storage::framed_slabs ? " from framed" : " from") +
         (type == Type::float16 ? " half slabs" : " slabs") +
         (pass_slices != 0 && pass_slices < route.units ? " in passes" : "");
}

template <class Spec>
std::string route_name(const Spec& /*spec*/, const detail::Route& route) {
  return route_name(route);
}

/// Such as "Winograd offsets from framed slabs", or "direct offsets in bands".
inline std::string route_name(const detail::ModuleSpec& spec, const detail::Route& route) {
  const std::string form =
      detail::takes_winograd(spec, route.output) ? "Winograd offsets" : "direct offsets";
  if (route.band_room < detail::blocks_of(route.output) * detail::block_bytes(spec))
    return form + " in bands";
  const std::string name = route_name(route);
  return form + name.substr(name.find(' '));
}

/// On the widest instruction set. It makes tensors only where their strides decide.
inline std::string route_of(const Problem& p) {
  if (p.op == Op::sample && p.input.c <= p.tuning.few_planes) return Layer(p).prepare().route;
  const Options options{{p.types == Types::single ? Type::float32 : Type::float16, p.layout,
                         p.layout == Layout::nchw ? p.blocks.input : 1}};
  const auto name = [&](const auto& op, const auto&... shapes) {
    auto spec = spec_of(*op);
    spec.tuning = p.tuning;
    return route_name(spec, *detail::route(spec, shapes...));
  };
  switch (p.op) {
    case Op::conv:
      if (p.is_module) {
        return name(
            make_any_deform_module<float, half>(p.conv_params(), p.weights_shape(), options),
            p.input, 1);
      }
      return name(make_any_deform_conv<float, half>(p.conv_params(), p.weights_shape(), options),
                  p.input);
    case Op::sample: return name(make_any_sample<float, half>({}, options), p.input, p.grid);
    case Op::attention:
      return name(make_any_deform_attention<float, half>(p.attention_params(), options),
                  detail::as_sequence(p.input), p.grid.w);
    default: return name(make_any_dcn_v3<float, half>(p.v3_params(), options), p.input);
  }
}

/// A product needs all channels at once, and clusters reach past a pixel's channels.
inline std::set<std::string> all_routes() {
  constexpr const char* slabs[] = {" from slabs", " from half slabs", " from framed slabs",
                                   " from framed half slabs"};
  std::set<std::string> routes{"sum from few planes", "joined product in place",
                               "joined product from slabs"};
  for (const std::string form : {"direct offsets", "Winograd offsets"}) {
    routes.insert(form + " in bands");
    for (const char* from : slabs) routes.insert(form + from);
  }
  for (const std::string name : {"product", "clustered", "depthwise", "sum"}) {
    routes.insert(name + " from planes");
    if (name != "clustered") routes.insert(name + " from pixels");
    for (const char* from : slabs) {
      routes.insert(name + from);
      if (name != "product") routes.insert(name + from + " in passes");
    }
  }
  return routes;
}

/// Small random ones. Each `round` has others.
inline std::vector<Problem> problem_for_each_route(std::uint32_t round) {
  std::set<std::string> missing = all_routes();
  std::vector<Problem> problems;
  for (std::uint32_t seed = 0; seed < 60'000 && !missing.empty(); ++seed) {
    const Problem problem =
        random_problem(seed % 4 != 0 ? Op::conv : all_ops[seed / 4 % 5], round << 16 | seed);
    const auto offer = [&](const Problem& p) {
      if (p.cost() < 100'000 && missing.erase(route_of(p)) != 0) problems.push_back(p);
    };
    offer(problem);
    if (problem.op == Op::conv) offer(as_module(problem));
  }
  return problems;
}

/// A module that is quick even for the reference under a sanitizer.
inline Problem small_module(std::uint32_t seed) {
  for (;; seed += 1'000'002) {  // which keeps what `as_module` takes from the seed
    Problem p = as_module(random_problem(Op::conv, seed));
    if (p.cost() < 60'000) return p;
  }
}

/// A small random convolution that runs on this product.
inline Problem dense_problem(std::uint32_t seed, const detail::Product& product) {
  for (seed *= 100;; ++seed) {
    Problem p = random_problem(Op::conv, seed);
    p.product = &product;
    if (p.cost() < 100'000 && route_of(p).starts_with("product")) return p;
  }
}

}  // namespace dcnops::test
