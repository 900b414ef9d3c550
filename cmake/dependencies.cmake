# The minimum versions are those of Debian 12.

# A package that a parent project has fetched reports no version, and is taken on trust.
function(spool_require_version name found minimum)
  if(found AND found VERSION_LESS minimum)
    message(FATAL_ERROR "spool needs ${name} ${minimum} or later, but found ${found}")
  endif()
endfunction()

# Given the minimum, find_package would also refuse the later major versions of some packages.
macro(spool_find_package name minimum)
  find_package(${name} REQUIRED ${ARGN})
  spool_require_version(${name} "${${name}_VERSION}" ${minimum})
endmacro()

# For a library without a CMake package, whose header defines its version as a string.
function(spool_require_header_version name header macro minimum)
  file(STRINGS "${header}" definition REGEX "#define ${macro} ")
  string(REGEX MATCH "[0-9]+\\.[0-9.]*[0-9]" found "${definition}")
  spool_require_version(${name} "${found}" ${minimum})
endfunction()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  spool_require_version(g++ ${CMAKE_CXX_COMPILER_VERSION} 12)
elseif(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  spool_require_version(clang ${CMAKE_CXX_COMPILER_VERSION} 16)
endif()

find_package(Threads REQUIRED)
spool_find_package(Boost 1.74 CONFIG)
spool_find_package(Eigen3 3.4 CONFIG)
spool_find_package(fmt 9.1)
spool_find_package(nlohmann_json 3.11)
spool_find_package(xsimd 8.1)
spool_find_package(xtensor 0.24.3)
spool_find_package(xtensor-blas 0.20)
find_package(ZLIB 1.2.13 REQUIRED)

# libzip's own CMake package also demands its command-line tools.
find_package(PkgConfig REQUIRED)
pkg_check_modules(spool_codecs REQUIRED IMPORTED_TARGET libzip>=1.7 libisal>=2.30
  spng>=0.7 libturbojpeg>=2.1 libexif>=0.6 libxxhash>=0.8)
find_library(SPOOL_LIBCSV csv REQUIRED)

find_library(SPOOL_OPENBLAS openblas REQUIRED)
get_filename_component(spool_openblas_folder "${SPOOL_OPENBLAS}" DIRECTORY)
find_file(SPOOL_OPENBLAS_CONFIG openblas_config.h
  HINTS "${spool_openblas_folder}/../include" PATH_SUFFIXES openblas REQUIRED)
spool_require_header_version(OpenBLAS "${SPOOL_OPENBLAS_CONFIG}" OPENBLAS_VERSION 0.3.21)

find_path(SPOOL_KISSFFT kissfft/kissfft.hh REQUIRED)

find_path(SPOOL_PROTOZERO protozero/pbf_writer.hpp REQUIRED)
spool_require_header_version(protozero "${SPOOL_PROTOZERO}/protozero/version.hpp"
  PROTOZERO_VERSION_STRING 1.7)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  find_path(SPOOL_XBYAK xbyak/xbyak.h REQUIRED)
endif()

# libbacktrace comes with g++. Its header lies among g++'s own, which clang must not see.
find_library(SPOOL_BACKTRACE backtrace HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} REQUIRED)
find_file(SPOOL_BACKTRACE_HEADER backtrace.h
  HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES} PATH_SUFFIXES include REQUIRED)
set(spool_backtrace_include "${PROJECT_BINARY_DIR}/backtrace")
configure_file("${SPOOL_BACKTRACE_HEADER}" "${spool_backtrace_include}/backtrace.h" COPYONLY)
