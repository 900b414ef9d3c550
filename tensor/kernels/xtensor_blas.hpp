#pragma once

// xtensor-blas's pointer interfaces, `cxxblas` and `cxxlapack`. Its expression interfaces copy on
// a layout mismatch, overwrite column-major arguments, and ignore some of LAPACK's errors.

// clang-format off
#include <cassert>
#include <complex>
#include <xtensor-blas/xblas_config.hpp>
#include <xflens/cxxblas/cxxblas.cxx>
#include <xflens/cxxlapack/cxxlapack.cxx>
// clang-format on
