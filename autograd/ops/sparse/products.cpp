#include <spool/autograd/ops.hpp>
#include <spool/autograd/ops/detail/arguments.hpp>
#include <spool/autograd/ops/sparse/pattern.hpp>
#include <spool/tensor/primitives/arithmetic.hpp>
#include <spool/tensor/primitives/cpu_only.hpp>

namespace spool {
namespace detail {
namespace {

/// The CPU has a kernel for each product. Elsewhere, and under `vmap`, they are made of primitives.
bool has_kernel(const Tensor& a, const Tensor& b) {
  return primitives::is_readable(a) && primitives::is_readable(b);
}

Tensor product_value(const Pattern& pattern, const Tensor& values, const Tensor& x) {
  const Size height = pattern.shape()[0];
  const Pattern::Places places = pattern.on(x.device());
  if (has_kernel(values, x))
    return cpu_only::sparse_product(height, places.rows, places.columns, packed(values), packed(x));
  Tensor result = DeviceOf(x).zeros({height, x.size(1)}, x.dtype());
  primitives::add_at(result, 0, places.rows,
                     primitives::multiplied(primitives::take(x, 0, places.columns),
                                            primitives::reshaped(values, {values.numel(), 1})));
  return result;
}

Tensor sampled_value(const Pattern& pattern, const Tensor& left, const Tensor& right) {
  const Pattern::Places places = pattern.on(left.device());
  if (has_kernel(left, right))
    return cpu_only::sampled_product(places.rows, places.columns, packed(left), packed(right));
  const Tensor terms = primitives::multiplied(primitives::take(left, 0, places.rows),
                                              primitives::take(right, 0, places.columns));
  return primitives::reshaped(primitives::summed_to(terms, {terms.size(0), 1}), {terms.size(0)});
}

Tensor transposed_product(const SharedPattern& pattern, const Tensor& values, const Tensor& x) {
  const Sparse turned = transpose(SparseAccess::make(pattern, values));
  return sparse_product(SparseAccess::pattern(turned), turned.values(), x);
}

}  // namespace

Tensor sparse_product(const SharedPattern& pattern, const Tensor& values, const Tensor& x) {
  return record("sparse matmul", product_value(*pattern, values, x),
                wrt(
                    values, [=](const Tensor& dy) { return sampled_product(pattern, dy, x); },
                    [=](const Tensor& dx) { return sparse_product(pattern, dx, x); }),
                wrt(
                    x, [=](const Tensor& dy) { return transposed_product(pattern, values, dy); },
                    [=](const Tensor& dx) { return sparse_product(pattern, values, dx); }));
}

Tensor sampled_product(const SharedPattern& pattern, const Tensor& left, const Tensor& right) {
  return record("sampled_matmul", sampled_value(*pattern, left, right),
                wrt(
                    left, [=](const Tensor& dy) { return sparse_product(pattern, dy, right); },
                    [=](const Tensor& dx) { return sampled_product(pattern, dx, right); }),
                wrt(
                    right, [=](const Tensor& dy) { return transposed_product(pattern, dy, left); },
                    [=](const Tensor& dx) { return sampled_product(pattern, left, dx); }));
}

Tensor on_columns(const Tensor& x, FunctionRef<Tensor(const Tensor&)> f) {
  if (x.rank() == 2) return f(x);
  if (x.rank() == 1) return squeeze(f(unsqueeze(x, 1)), 1);
  const Tensor turned = transpose(x, 0, -2), y = f(flatten(turned, 1));
  return transpose(reshape(y, resized(turned.shape(), 0, y.size(0))), 0, -2);
}

}  // namespace detail

Tensor matmul(const Sparse& a, const Tensor& x) {
  if (x.rank() == 0 || x.size(x.rank() == 1 ? 0 : -2) != a.shape()[1])
    detail::fail("matmul: the sparse {} and the dense {} do not fit", a.shape(), x.shape());
  const Tensor floats = is_floating(x.dtype()) ? x : to(x, a.values_.dtype());
  const DType dtype = detail::float_type("matmul", {a.values_, floats});
  return detail::on_columns(to(floats, dtype), [&](const Tensor& columns) {
    return detail::sparse_product(a.pattern_, to(a.values_, dtype), columns);
  });
}

Tensor matmul(const Tensor& x, const Sparse& a) {
  if (x.rank() == 0 || x.size(-1) != a.shape()[0])
    detail::fail("matmul: the dense {} and the sparse {} do not fit", x.shape(), a.shape());
  return x.rank() == 1 ? matmul(transpose(a), x) : transpose(matmul(transpose(a), transpose(x)));
}

Sparse sampled_matmul(const Sparse& a, const Tensor& x, const Tensor& y) {
  if (x.rank() != 2 || y.rank() != 2 || x.size(1) != y.size(0) ||
      a.shape() != Shape{x.size(0), y.size(1)}) {
    detail::fail("sampled_matmul: the product of {} and {} is not a matrix of the sparse shape, {}",
                 x.shape(), y.shape(), a.shape());
  }
  const DType dtype = detail::float_type("sampled_matmul", {x, y});
  return a.with_values(detail::sampled_product(detail::SparseAccess::pattern(a), to(x, dtype),
                                               transpose(to(y, dtype))));
}

}  // namespace spool
