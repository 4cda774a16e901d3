// Every operator. The executors in thread_pool.hpp and openmp.hpp are included separately.
#pragma once

#include "dcnops/any.hpp"
#include "dcnops/dcn_v3.hpp"
#include "dcnops/deform_attention.hpp"
#include "dcnops/deform_conv.hpp"
#include "dcnops/deform_module.hpp"
#include "dcnops/isa.hpp"
#include "dcnops/sample.hpp"
#include "dcnops/swish.hpp"
#include "dcnops/version.hpp"
