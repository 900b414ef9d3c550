#include <numeric>

#include <spool/autograd/ops/detail/matrices.hpp>

namespace spool::linalg {

using detail::fail;
using detail::Tensors;
using namespace detail::matrices;

namespace {

/// The order in which the swaps leave the rows.
Tensor rows_after(const Tensor& pivots) {
  if (const detail::Batch* batch = detail::batch_in(pivots))
    return detail::batched(rows_after(batch->inner), batch->level);
  const Tensor swaps = detail::packed(pivots),
               rows = detail::uninitialized(pivots.shape(), DType::i64);
  const Size n = pivots.size(-1);
  for (Size first = 0; first < rows.numel(); first += n) {
    Size* order = detail::writable<Size>(rows) + first;
    std::iota(order, order + n, 0);
    for (Size k = 0; k < n; ++k) {
      const Size other = detail::elements<Size>(swaps)[first + k];
      if (other < 1 || other > n) fail("lu_solve: the pivot {} is outside 1 to {}", other, n);
      std::swap(order[k], order[other - 1]);
    }
  }
  return detail::moved(rows, pivots.device());
}

Tensors lu_backward(const Tensors& dys, const Tensors& ys) {
  const Tensor &lu = ys[0], &d_lu = dys[0];
  const Tensor inner =
      tril(exact_product(transpose(tril(lu, -1) + identity_like(lu)), tril(d_lu, -1)), -1) +
      triu(exact_product(triu(d_lu), transpose(triu(lu))));
  const Tensor swapped = solve_triangular(
      transpose(lu), solve_triangular(transpose(lu), inner, {.upper = true, .unitriangular = true}),
      {.left = false});
  const Tensor back = sort(rows_after(ys[1])).indices;
  return {gather(swapped, -2, broadcast_to(as_column(back), swapped.shape()))};
}

}  // namespace

LU lu_factor(const Tensor& input) {
  const Tensor a = as_squares("lu_factor", input);
  const auto factors = primitives::lu_factors(a);
  const Tensors results = record("lu_factor", {factors[0], factors[1]}, {a}, lu_backward);
  return {results[0], results[1]};
}

Tensor lu_solve(const Tensor& lu, const Tensor& pivots, const Tensor& b) {
  const Tensor factors = as_squares("lu_solve", lu);
  const Shape vectors = detail::spliced(factors.shape(), factors.rank() - 1, {});
  if (pivots.dtype() != DType::i64 || pivots.shape() != vectors)
    fail("lu_solve: the pivots are {}{}, not i64{}", pivots.dtype(), pivots.shape(), vectors);
  if (b.rank() == 1) return squeeze(lu_solve(lu, pivots, as_column(b)), -1);
  const Tensor order = as_column(rows_after(pivots));
  const auto shape = detail::broadcast_shape(order.shape(), b.shape());
  if (b.rank() == 0 || b.size(-2) != factors.size(-1) || !shape)
    fail("lu_solve: the factors {} and the right-hand side {} do not fit", lu.shape(), b.shape());
  const Tensor swapped = factors.rank() == 2
                             ? index_select(b, -2, flatten(order))
                             : gather(broadcast_to(b, *shape), -2, broadcast_to(order, *shape));
  return solve_triangular(factors, solve_triangular(factors, swapped, {.unitriangular = true}),
                          {.upper = true});
}

}  // namespace spool::linalg
