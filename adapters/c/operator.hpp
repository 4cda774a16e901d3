// What a handle points to.
#pragma once

#include <variant>

#include "boundary.hpp"
#include "dcnops/any.hpp"

namespace dcnops::c {

struct AnyDcnV4 : AnyDcnV3 {};

}  // namespace dcnops::c

struct dcnops_operator {
  std::variant<dcnops::AnyDeformConv, dcnops::AnyDeformModule, dcnops::AnyDcnV3,
               dcnops::c::AnyDcnV4, dcnops::AnyDeformAttention, dcnops::AnySample>
      any;
};

namespace dcnops::c {

/// Null unless the handle holds an `Op`.
template <class Op>
const Op* as(const dcnops_operator* op) noexcept {
  return op != nullptr ? std::get_if<Op>(&op->any) : nullptr;
}

inline Shape shape_of(const std::int64_t* e) noexcept { return {e[0], e[1], e[2], e[3]}; }

}  // namespace dcnops::c
