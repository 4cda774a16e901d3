// The specification: every operator as plain loops in double, sharing no arithmetic with the
// kernels. They take the operators' own arguments, which must be valid, and leave `output` alone.
#pragma once

#include "dcnops/reference/dcn_v3.hpp"
#include "dcnops/reference/deform_attention.hpp"
#include "dcnops/reference/deform_conv.hpp"
#include "dcnops/reference/deform_module.hpp"
#include "dcnops/reference/sample.hpp"
