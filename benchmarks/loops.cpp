// Why spool has loops of its own: they, beside xtensor with xsimd and beside BLAS, on one thread.

// This comes first, to silence the compiler's own headers.
#include <spool/tensor/kernels/simd/registers.hpp>

#define XTENSOR_USE_XSIMD
#include <fmt/format.h>

#include <spool/spool.hpp>
#include <spool/tensor/kernels/pointwise/map.hpp>
#include <spool/tensor/kernels/products/blas.hpp>
#include <spool/tensor/xtensor.hpp>

#if __has_include(<xtensor/views/xview.hpp>)
#include <xtensor/views/xview.hpp>
#else
#include <xtensor/xview.hpp>
#endif

#include "computed.hpp"
#include "timing.hpp"

using namespace spool;

namespace {

double nanoseconds(const auto& body) {
  return 10 * fastest_microseconds([&] {
           for (int i = 0; i < 100; ++i) {
             body();
             asm volatile("" : : : "memory");
           }
         });
}

void compare_pointwise(const char* name, Size count, const auto& formula) {
  const Tensor x = randn({count}), y = zeros({count});
  const auto flat = [&](const Tensor& t) {
    return xt::adapt(detail::writable<float>(t), count, xt::no_ownership(),
                     std::array{static_cast<std::size_t>(count)});
  };
  const double theirs = nanoseconds([&] {
    auto out = flat(y);
    const auto in = flat(x);
    xt::noalias(out) = formula(in);
  });
  const double ours = nanoseconds([&, &in = detail::array_of(x), &out = detail::array_of(y)] {
    if (kernels::is_one_row(in, out)) kernels::map_one_row(formula, out, in);
  });
  fmt::print("| {} of {} | {:.0f} | xtensor | {:.0f} |\n", name, count, ours, theirs);
}

/// `theirs` evaluates an expression of `a`, which has the elements of `x`, into new memory.
void compare_matrix(const char* name, const auto& ours, const auto& theirs) {
  for (const Size side : {8, 256}) {
    const Tensor x = randn({side, side});
    const xt::xtensor<float, 2> a = as_xtensor<float>(x);
    const auto kept = [](const auto& result) { asm volatile("" : : "r"(&result) : "memory"); };
    fmt::print("| {} of [{}, {}] | {:.0f} | xtensor | {:.0f} |\n", name, side, side,
               nanoseconds([&] { kept(computed(ours(x))); }),
               nanoseconds([&] { kept(xt::eval(theirs(a))); }));
  }
}

void compare_matrices() {
  const Tensor rows = tensor({5, 1, 7, 1, 0, 3});
  const auto kept_rows = xt::keep(5, 1, 7, 1, 0, 3);
  const auto now = xt::evaluation_strategy::immediate;
  // clang-format off
  compare_matrix("`x + x[0]`", [](auto& x) { return x + x[0]; }, [](auto& a) { return a + xt::view(a, 0); });
  compare_matrix("`sum`", [](auto& x) { return sum(x); }, [=](auto& a) { return xt::sum(a, now); });
  compare_matrix("`sum(x, 0)`", [](auto& x) { return sum(x, 0); }, [=](auto& a) { return xt::sum(a, std::vector{0}, now); });
  compare_matrix("`amax(x, 1)`", [](auto& x) { return amax(x, 1); }, [=](auto& a) { return xt::amax(a, std::vector{1}, now); });
  compare_matrix("`cumsum(x, 0)`", [](auto& x) { return cumsum(x, 0); }, [](auto& a) { return xt::cumsum<double>(a, 0); });
  compare_matrix("`cumsum(x, 1)`", [](auto& x) { return cumsum(x, 1); }, [](auto& a) { return xt::cumsum<double>(a, 1); });
  compare_matrix("a transposed copy", [](auto& x) { return flatten(transpose(x)); }, [](auto& a) { return xt::transpose(a); });
  compare_matrix("`cat`", [](auto& x) { return cat({x, x}, 1); }, [](auto& a) { return xt::concatenate(xt::xtuple(a, a), 1); });
  compare_matrix("six rows", [&](auto& x) { return index_select(x, 0, rows); }, [&](auto& a) { return xt::view(a, kept_rows); });
  compare_matrix("`to(x, f64)`", [](auto& x) { return to(x, DType::f64); }, [](auto& a) { return xt::cast<double>(a); });
  // clang-format on
}

void compare_product(Size m, Size k, Size n) {
  const Tensor x = randn({m, k}), y = zeros({m, n}), w = Parameter(randn({n, k}));
  const kernels::Product<float> product{{detail::elements<float>(x), m, k, k},
                                        {detail::elements<float>(w), k, n, 1, k},
                                        {detail::writable<float>(y), m, n, n}};
  fmt::print("| `linear` of [{}, {}] to {} | {:.0f} | OpenBLAS | {:.0f} |\n", m, k, n,
             nanoseconds([&] { linear(x, w); }),
             nanoseconds([&] { kernels::multiply_with_blas(product); }));
}

}  // namespace

int main() {
  set_num_threads(1);
  fmt::print("| loop | spool, ns | other | its ns |\n|---|--:|---|--:|\n");
  for (const Size count : {8, 50, 4096}) {
    compare_pointwise("`x * x`", count, [](const auto& x) { return x * x; });
    compare_pointwise("`tanh`", count, [](const auto& x) { return tanh(x); });
  }
  compare_matrices();
  compare_product(1, 128, 320);
  compare_product(8, 64, 256);
  compare_product(32, 256, 1024);
}
