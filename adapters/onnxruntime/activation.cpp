// Swish and HardSwish.
#include "dcnops/swish.hpp"
#include "node.hpp"

namespace dcnops::ort {
namespace {

/// `function(input, output, executor)` takes spans of either element type.
template <class Function>
class Elementwise final : public Node {
 public:
  explicit Elementwise(Function function) : function_(function) {
    // Has the core check the attributes now, as the model loads.
    check(function_(std::span<const float>{}, std::span<float>{}, Executor{}));
  }

  [[nodiscard]] Dimensions output_shape(const Shapes& shapes) const override {
    return shapes.input(0);
  }

  void run(Call& call) const override {
    const Tensor x = call.input(0, "X");
    const Tensor y = call.output(x.extents);
    x.with_type(
        [&]<class T>() { check(function_(x.span<const T>(), y.span<T>(), call.executor())); });
  }

 private:
  Function function_;
};

template <class Function>
std::unique_ptr<Node> elementwise(Function function) {
  return std::make_unique<Elementwise<Function>>(function);
}

}  // namespace

std::unique_ptr<Node> make_swish_node(Attributes& attributes) {
  const float alpha = attributes.real("alpha").value_or(1);
  return elementwise(
      [alpha](auto x, auto y, const Executor& executor) { return swish(x, y, alpha, executor); });
}

std::unique_ptr<Node> make_hard_swish_node(Attributes&) {
  return elementwise([](auto x, auto y, const Executor& executor) {
    return hard_swish(x, y, 1.0F / 6, 0.5F, executor);
  });
}

}  // namespace dcnops::ort
