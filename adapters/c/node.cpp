// Whole nodes, for python/dcnops/openvino. These functions are no part of the C interface: that
// package ships with this library, and they change together.
#include <exception>
#include <memory>

#include "boundary.hpp"
#include "dcnops/detail/node/runner.hpp"

namespace dcnops::c {

namespace node = detail::node;

namespace {

/// Each tensor is its address, its bytes, its node::Element, its rank, and then its extents.
node::Inputs tensors_of(const std::int64_t* numbers, std::size_t count) {
  node::Inputs tensors(count);
  for (node::Tensor& tensor : tensors) {
    const std::int64_t* const end = numbers + 4 + numbers[3];
    tensor = {static_cast<node::Element>(numbers[2]),
              {numbers + 4, end},
              bytes(reinterpret_cast<void*>(numbers[0]), detail::to_size(numbers[1]))};
    numbers = end;
  }
  return tensors;
}

/// The node rules keep lists and strings.
template <class Body>
dcnops_status report_allocating(dcnops_error* message, Body body) noexcept {
  return report(message, [&]() -> Status {
    try {
      return body();
    } catch (const std::exception& failure) {
      return error(StatusCode::out_of_memory, failure.what());
    }
  });
}

}  // namespace

extern "C" {

DCNOPS_API dcnops_status dcnops_node_create(const char* kind, const char* attributes,
                                            std::uint32_t constants, node::Runner** runner,
                                            dcnops_error* message) {
  return report_allocating(message, [&]() -> Status {
    auto made = std::make_unique<node::Runner>();
    DCNOPS_TRY((made->read<float, half>(kind, attributes, constants)));
    *runner = made.release();
    return {};
  });
}

DCNOPS_API void dcnops_node_destroy(node::Runner* runner) { delete runner; }

/// Writes the output's rank and then its extents, which are at most four, or as many as the first
/// input's.
DCNOPS_API dcnops_status dcnops_node_infer(const node::Runner* runner, const std::int64_t* inputs,
                                           std::size_t count, std::int64_t* shape,
                                           dcnops_error* message) {
  return report_allocating(message, [&]() -> Status {
    node::Ints extents;
    DCNOPS_TRY(runner->infer(tensors_of(inputs, count), extents));
    shape[0] = std::ssize(extents);
    std::copy(extents.begin(), extents.end(), shape + 1);
    return {};
  });
}

/// The last of the tensors is the output.
DCNOPS_API dcnops_status dcnops_node_run(const node::Runner* runner, const std::int64_t* tensors,
                                         std::size_t count, const dcnops_threads* threads,
                                         dcnops_error* message) {
  return report_allocating(message, [&] {
    node::Inputs inputs = tensors_of(tensors, count);
    const node::Tensor output = std::move(inputs.back());
    inputs.pop_back();
    return with_threads(
        threads, [&](const Executor& executor) { return runner->run(inputs, output, executor); });
  });
}

}  // extern "C"
}  // namespace dcnops::c
