// Why spool has loops of its own: they, beside xtensor with xsimd and beside BLAS, on one thread.

// This comes first, to silence the compiler's own headers.
#include <spool/tensor/kernels/registers.hpp>

#define XTENSOR_USE_XSIMD
#include <fmt/format.h>

#include <spool/spool.hpp>
#include <spool/tensor/detail/xtensor_headers.hpp>
#include <spool/tensor/kernels/blas.hpp>
#include <spool/tensor/kernels/map.hpp>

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
  compare_product(1, 128, 320);
  compare_product(8, 64, 256);
  compare_product(32, 256, 1024);
}
