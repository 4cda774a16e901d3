# cmake [-D ARCHIVE=release.tar.gz] -P packaging/vcpkg/update.cmake
#
# A vcpkg port can compute neither its version nor its hash. This copies the first from
# version.hpp, and the second from the release's archive.
cmake_minimum_required(VERSION 3.25)

function(rewrite name pattern replacement)
  set(path ${CMAKE_CURRENT_LIST_DIR}/dcnops/${name})
  file(READ ${path} text)
  string(REGEX REPLACE "${pattern}" "${replacement}" text "${text}")
  file(WRITE ${path} "${text}")
endfunction()

file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/../../include/dcnops/version.hpp lines
     REGEX "^#define DCNOPS_VERSION_")
string(REGEX MATCHALL "[0-9]+" parts "${lines}")
list(JOIN parts . version)
rewrite(vcpkg.json "\"version\": \"[0-9.]+\"" "\"version\": \"${version}\"")

if(DEFINED ARCHIVE)
  file(SHA512 ${ARCHIVE} hash)
  rewrite(portfile.cmake "SHA512 [0-9a-f]+" "SHA512 ${hash}")
endif()
