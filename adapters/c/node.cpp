#include "node.hpp"

#include <exception>
#include <memory>

#include "boundary.hpp"
#include "dcnops/detail/node/runner.hpp"

struct dcnops_node : dcnops::detail::node::Runner {};

namespace dcnops::c {
namespace {

static_assert(static_cast<int>(dcnops_node_element::other) ==
              static_cast<int>(detail::node::Element::other));

detail::node::Tensor node_tensor(const dcnops_node_tensor& tensor) {
  return {static_cast<detail::node::Element>(tensor.element),
          {tensor.extents, tensor.extents + tensor.rank},
          bytes(tensor.data, tensor.bytes)};
}

detail::node::Inputs node_inputs(const dcnops_node_tensor* inputs, std::size_t count) {
  detail::node::Inputs tensors(count);
  std::transform(inputs, inputs + count, tensors.begin(), node_tensor);
  return tensors;
}

/// The node rules keep lists and strings.
template <class Body>
Status allocating(Body body) noexcept {
  try {
    return body();
  } catch (const std::exception& failure) {
    return error(StatusCode::out_of_memory, failure.what());
  }
}

template <class Body>
dcnops_status report_allocating(dcnops_error* message, Body body) noexcept {
  return report(message, [&] { return allocating(body); });
}

}  // namespace
}  // namespace dcnops::c

const char* dcnops_node_kind(size_t index) {
  using dcnops::detail::node::kinds;
  return index < std::size(kinds) ? kinds[index].name : nullptr;
}

dcnops_status dcnops_node_create(const char* kind, const char* attributes, uint32_t constants,
                                 dcnops_node** node, dcnops_error* error) {
  return dcnops::c::report_allocating(error, [&]() -> dcnops::Status {
    auto made = std::make_unique<dcnops_node>();
    DCNOPS_TRY((made->read<float, dcnops::half>(kind, attributes, constants)));
    *node = made.release();
    return {};
  });
}

void dcnops_node_destroy(dcnops_node* node) { delete node; }

dcnops_status dcnops_node_infer(const dcnops_node* node, const dcnops_node_tensor* inputs,
                                size_t count, size_t* rank, int64_t* extents, dcnops_error* error) {
  return dcnops::c::report_allocating(error, [&]() -> dcnops::Status {
    dcnops::detail::node::Ints output;
    DCNOPS_TRY(node->infer(dcnops::c::node_inputs(inputs, count), output));
    *rank = output.size();
    std::copy(output.begin(), output.end(), extents);
    return {};
  });
}

dcnops_status dcnops_node_run(const dcnops_node* node, const dcnops_node_tensor* inputs,
                              size_t count, const dcnops_node_tensor* output,
                              const dcnops_threads* threads, dcnops_error* error) {
  namespace c = dcnops::c;
  return c::report(error, [&] {
    return c::with_threads(threads, [&](const dcnops::Executor& executor) {
      return c::allocating([&] {
        return node->run(c::node_inputs(inputs, count), c::node_tensor(*output), executor);
      });
    });
  });
}
