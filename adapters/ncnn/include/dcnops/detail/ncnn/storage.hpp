// Where ncnn keeps its blobs in float16, and operators that serve both of its types.
#pragma once

#include <cpu.h>
#include <option.h>

#include <type_traits>

#include "dcnops/any.hpp"

namespace dcnops::detail::in_ncnn {

/// Only ARMv8.2 builds hold the kernels for half.
using Narrow = std::conditional_t<NCNN_ARM82 != 0, half, float>;

/// Whether to take 16-bit blobs as float16. On older CPUs, few of ncnn's layers have them. And with
/// bf16 on as well, a Net would cast them once more, as if they were that.
inline bool takes_half(const ncnn::Option& opt) {
  return NCNN_ARM82 != 0 && opt.use_fp16_storage && !opt.use_bf16_storage &&
         ncnn::cpu_support_arm_asimdhp() != 0;
}

/// An operator for each type. They share their packed weights.
template <class Op>
class ForEachType {
 public:
  /// `make(options)` gives a Result<Op>.
  template <class Make>
  Status make(Layout layout, Border border, Make make) {
    for (const Type type : {Type::float32, type_of<Narrow>}) {
      const Result<Op> op = make(Options{{type, layout}, border});
      DCNOPS_TRY(op.status());
      ops_[static_cast<int>(type)] = *op;
    }
    return {};
  }

  const Op& operator[](Type type) const { return ops_[static_cast<int>(type)]; }

 private:
  Op ops_[2];
};

}  // namespace dcnops::detail::in_ncnn
