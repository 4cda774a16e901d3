// What an operator object holds: checked settings and its kernels. Like the kernels' jobs, these
// are the same for every instruction set, so objects can pass between translation units.
#pragma once

#include "dcnops/detail/contract/jobs.hpp"

namespace dcnops::detail {

/// An operator's template arguments, as values.
struct Variant {
  bool is_half, planar;
  Border border;
};

template <class Kernels, class Params>
struct Spec {
  const Kernels* kernels = nullptr;
  Variant variant{};
  Params params{};
  ActivationSpec activation{};
};

struct ConvSpec : Spec<ConvKernels, DeformConvParams> {
  Shape filter{};
};

using V3Spec = Spec<SumKernels, DcnV3Params>;
using AttentionSpec = Spec<SumKernels, DeformAttentionParams>;
using SampleSpec = Spec<SumKernels, SampleParams>;

}  // namespace dcnops::detail
