#pragma once

// xtensor 0.26 moved its headers into subfolders.
#if __has_include(<xtensor/containers/xadapt.hpp>)
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xarray.hpp>
#include <xtensor/containers/xtensor.hpp>
#include <xtensor/core/xmath.hpp>
#include <xtensor/core/xnoalias.hpp>
#include <xtensor/io/xcsv.hpp>
#include <xtensor/io/xio.hpp>
#else
#include <xtensor/xstorage.hpp>

#if defined(__clang__) && __clang_major__ >= 19
// From clang 19, two of xtensor's own specialisations match equally well. This one beats both.
template <class X, class T, std::size_t N>
struct xt::rebind_container<X, xt::svector<T, N> > {
  using type = xt::svector<X, N>;
};
#endif

#include <xtensor/xexpression_traits.hpp>

// xtensor has this for C++17 alone. Without it, a shape of any rank is taken for one of rank 4.
template <>
struct xt::detail::xtype_for_shape<xt::dynamic_shape<std::size_t> > {
  template <class T, xt::layout_type Layout>
  using type = xt::xarray<T, Layout>;
};

#include <xtensor/xadapt.hpp>
#include <xtensor/xarray.hpp>
#include <xtensor/xcsv.hpp>
#include <xtensor/xio.hpp>
#include <xtensor/xmath.hpp>
#include <xtensor/xnoalias.hpp>
#include <xtensor/xtensor.hpp>
#endif
