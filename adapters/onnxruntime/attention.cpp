// DeformableAttention.
#include <numeric>

#include "dcnops/deform_attention.hpp"
#include "node.hpp"

namespace dcnops::ort {
namespace {

/// Exporters write int64, and int32 for TensorRT.
Ints integers_of(const Tensor& tensor) {
  const auto copy = [](auto span) { return Ints(span.begin(), span.end()); };
  if (tensor.type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT64) return copy(tensor.span<std::int64_t>());
  if (tensor.type == ONNX_TENSOR_ELEMENT_DATA_TYPE_INT32) return copy(tensor.span<std::int32_t>());
  fail(tensor.name, ": must hold int64 or int32");
}

/// The levels, without their points.
std::vector<Level> read_levels(const Call& call) {
  const Tensor shapes = call.input(1, "spatial_shapes");
  const Tensor starts = call.input(2, "level_start_index");
  const std::int64_t count = shapes.ranked(2, "[L, 2]")[0];
  shapes.expect({count, 2});
  starts.expect({count});
  const Ints sizes = integers_of(shapes);
  std::vector<Level> levels;
  for (const std::int64_t start : integers_of(starts)) {
    levels.push_back({sizes[2 * levels.size()], sizes[2 * levels.size() + 1], start});
  }
  return levels;
}

class Attention final : public Node {
 public:
  explicit Attention(Attributes& attributes)
      : border_(attributes.border()),
        softmax_(attributes.flag("softmax")),
        points_(attributes.ints({"points"}, 0)) {}

  [[nodiscard]] Dimensions output_shape(const Shapes& shapes) const override {
    const Dimensions value = shapes.input(0, 4);
    Dimensions locations = shapes.input(3);
    locations.resize(3);
    const Dimension heads = value[2].or_else(locations[2]);
    return {value[0].or_else(locations[0]), locations[1],
            heads.is_usable() && value[3].is_usable() ? Dimension{heads.size * value[3].size}
                                                      : Dimension{}};
  }

  void run(Call& call) const override {
    const Tensor value = call.input(0, "value");
    value.with_type([&]<class T>() { run_as<T>(call, value); });
  }

 private:
  /// From the locations' shape, or from the attribute when their levels are joined.
  [[nodiscard]] Ints points_per_level(const Tensor& locations, std::size_t levels) const {
    if (locations.extents.size() == 5 && !points_.empty()) {
      if (points_.size() == levels) return points_;
      fail("attribute points: must hold a number for each of ", levels, " levels, but is ",
           points_);
    }
    const char* const form =
        "[N, Q, M, L, P, 2], or [N, Q, M, sum(points), 2] with attribute points";
    Ints points(levels, locations.ranked(6, form)[4]);
    if (points_.empty() || points_ == points) return points;
    fail("attribute points: is ", points_, ", but sampling_locations has ", points);
  }

  template <class T>
  void run_as(Call& call, const Tensor& value) const {
    const Tensor locations = call.input(3, "sampling_locations");
    const Tensor weights = call.input(4, "attention_weights");
    const Ints& v = value.ranked(4, "[N, T, M, D]");
    std::vector<Level> levels = read_levels(call);
    const Ints points = points_per_level(locations, levels.size());
    for (std::size_t i = 0; i < levels.size(); ++i) levels[i].points = points[i];
    const std::int64_t total = std::accumulate(points.begin(), points.end(), std::int64_t{0});
    if (total >= extent_limit) fail("sampling_locations: has too many points, ", total);

    const std::int64_t n = v[0], queries = locations.extents[1], heads = v[2];
    const auto expect = [&](const Tensor& tensor, bool joined, const Ints& last) {
      Ints shape = joined ? Ints{n, queries, heads, total}
                          : Ints{n, queries, heads, std::ssize(levels), locations.extents[4]};
      shape.insert(shape.end(), last.begin(), last.end());
      tensor.expect(shape);
    };
    const bool joined = locations.extents.size() == 5;
    expect(locations, joined, {2});
    expect(weights, joined || weights.extents.size() == 4, {});

    const auto op = check(with_border(border_, [&]<Border B>() {
      return make_deform_attention<T, B>({.heads = heads, .softmax = softmax_});
    }));
    const SequenceShape tokens{n, v[1], heads * v[3]};
    const SequencePlan plan = check(op.plan(tokens, queries, call.executor().tasks()));
    const AttentionTensors<T> tensors{
        .value = {value.span<const T>(), tokens},
        .levels = levels,
        .locations = {locations.span<const T>(), {n, queries, 2 * heads * total}},
        .weights = {weights.span<const T>(), {n, queries, heads * total}},
        .output = {call.output({n, queries, tokens.c}).span<T>(), plan.output}};
    check(op.run(tensors, call.scratch(plan.workspace_bytes), call.executor()));
  }

  Border border_;
  bool softmax_;
  Ints points_;
};

}  // namespace

std::unique_ptr<Node> make_attention_node(Attributes& attributes) {
  return std::make_unique<Attention>(attributes);
}

}  // namespace dcnops::ort
