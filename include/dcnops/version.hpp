// The one place where the version stands: CMake and every package read it from here.
#pragma once

#define DCNOPS_VERSION_MAJOR 0
#define DCNOPS_VERSION_MINOR 1
#define DCNOPS_VERSION_PATCH 0
