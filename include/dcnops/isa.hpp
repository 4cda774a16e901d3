// Which instruction set the operators use.
#pragma once

#include "dcnops/detail/dispatch/select.hpp"

namespace dcnops {

/// The one that an operator made with this cap gets. Without run-time dispatch it follows the
/// compiler's flags, whatever the cap.
DCNOPS_INLINE Isa active_isa(Isa max_isa = Isa::widest) noexcept {
  return detail::chosen_isa(max_isa);
}

DCNOPS_INLINE const char* isa_name() noexcept { return isa_name(active_isa()); }

}  // namespace dcnops
