#include <cfenv>
#include <cmath>
#include <numeric>

#include <spool/tensor/kernels/lines.hpp>
#include <spool/tensor/kernels/reductions/running_products.hpp>

namespace spool::kernels {
namespace {

constexpr auto start_at_one = [](Size /*line*/) { return 1.0; };
/// A long row is multiplied up in so many interleaved parts, which fill vectors.
constexpr Size product_parts = 16;

/// Gives NaN where the product loses digits to underflow.
constexpr auto watchful_product = [](double a, double b) {
  const double product = a * b;
  return ((std::abs(product) < 0x1p-1022) & (a != 0) & (b != 0)) ? std::nan("") : product;
};

template <class T>
T product_of_row(const T* row, Size count, const auto& times) {
  std::array<double, product_parts> parts;
  std::copy_n(row, product_parts, parts.begin());
  Size done = product_parts;
  for (; done + product_parts <= count; done += product_parts) {
    for (Size k = 0; k < product_parts; ++k) parts[k] = times(parts[k], row[done + k]);
  }
  const double rest = std::accumulate(row + done, row + count, 1.0, times);
  return static_cast<T>(std::reduce(parts.begin(), parts.end(), rest, times));
}

template <class T>
void multiply_lines(const T* in, const AroundAxes& axes, Products kind, T* out, const auto& times) {
  if (kind == Products::running) {
    scan_lines(
        axes, start_at_one,
        [=](double& product, Size at, Size) {
          out[at] = static_cast<T>(product = times(product, in[at]));
        },
        no_finish);
  } else if (axes.inner == 1 && axes.size >= 2 * product_parts) {
    for (Size row = 0; row < axes.outer; ++row)
      out[row] = product_of_row(in + row * axes.size, axes.size, times);
  } else {
    scan_lines(
        axes, start_at_one,
        [=](double& product, Size at, Size) { product = times(product, in[at]); },
        [=](double product, Size line) { out[line] = static_cast<T>(product); });
  }
}

}  // namespace

Tensor products_along(const Tensor& x, Size axis, Products kind) {
  const Tensor factors = packed(x);
  const AroundAxes axes(x.shape(), axis);
  Tensor result = uninitialized(
      kind == Products::whole ? detail::resized(x.shape(), axis, 1) : x.shape(), x.dtype());
  with_float(x.dtype(), [&]<class T>(T) {
    const T* in = elements<T>(factors);
    std::feclearexcept(FE_UNDERFLOW);
    multiply_lines(in, axes, kind, writable<T>(result), std::multiplies<double>());
    if (std::fetestexcept(FE_UNDERFLOW) == 0) return;
    int can_grow = 0;
    for (const T factor : std::span(in, x.numel())) can_grow |= std::abs(factor) > 1;
    if (can_grow != 0) multiply_lines(in, axes, kind, writable<T>(result), watchful_product);
  });
  return result;
}

Tensor products_backward(const Tensor& dy, const Tensor& x, Size axis, Products kind) {
  const Tensor factors = packed(x), gradients = packed(dy);
  const AroundAxes axes(x.shape(), axis);
  Tensor result = uninitialized(x.shape(), x.dtype());
  const Scratch<double> earlier(x.numel());
  with_float(x.dtype(), [&, before = earlier.data()]<class T>(T) {
    const T *in = elements<T>(factors), *seeds = elements<T>(gradients);
    T* out = writable<T>(result);
    scan_lines(
        axes, start_at_one,
        [=](double& product, Size at, Size) {
          before[at] = std::exchange(product, product * in[at]);
        },
        no_finish);
    // `later` is the gradient of the product up to and including this element.
    const auto step = [=](double& later, Size at, Size) {
      out[at] = static_cast<T>(before[at] * later);
      later *= in[at];
    };
    if (kind == Products::whole)
      return scan_lines<Heading::back>(
          axes, [=](Size line) -> double { return seeds[line]; }, step, no_finish);
    scan_lines<Heading::back>(
        axes, [](Size) { return 0.0; },
        [=](double& later, Size at, Size position) { step(later += seeds[at], at, position); },
        no_finish);
  });
  return result;
}

}  // namespace spool::kernels
