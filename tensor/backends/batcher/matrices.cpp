// Products, factorisations and attention.

#include <spool/tensor/backends/batcher/examples.hpp>
#include <spool/tensor/primitives/attention.hpp>

namespace spool::detail::batcher {
namespace {

Attention for_all(const Examples& examples, Attention a) {
  for (Tensor* operand : {&a.query, &a.key, &a.value, &a.mask}) {
    if (operand->defined()) *operand = examples.aligned(*operand, a.batch.size() + 2);
  }
  a.batch = examples.of(a.batch);
  return a;
}

/// `linear(b)` for a matrix that all the examples share, with theirs as further columns of `b`.
Tensor as_further_columns(const Examples& examples, const Tensor& b, const auto& linear) {
  const Size count = examples.level.size, columns = b.size(-1);
  Axes order = axes_but(b.rank() + 1, AxisSet().set(0));
  order.insert(b.rank() - 1, 0);
  const Tensor all = linear(
      p::reshaped(p::permuted(examples.of(b), order), resized(b.shape(), -1, count * columns)));
  const Size last = all.rank() - 1;
  return examples.wrap(p::permuted(p::reshaped(all, spliced(all.shape(), last, {count, columns})),
                                   prefixed(last, axes_but(last + 2, AxisSet().set(last)))));
}

}  // namespace

Tensor Batcher::batched_product(const Tensor& a, const Tensor& b, const Shape& batch) {
  const Examples examples(a, b);
  const Size rank = batch.size() + 2;
  // A large matrix that they share is then read once.
  if (!examples.vary_in(a) && a.numel() > b.numel())
    return as_further_columns(examples, b,
                              [&](const Tensor& all) { return p::batched_product(a, all, batch); });
  if (!examples.vary_in(b) && b.numel() > a.numel())
    return transposed(batched_product(p::transposed(b, b.rank() - 2, b.rank() - 1),
                                      transposed(a, a.rank() - 2, a.rank() - 1), batch),
                      rank - 2, rank - 1);
  return examples.wrap(
      p::batched_product(examples.aligned(a, rank), examples.aligned(b, rank), examples.of(batch)));
}

Tensor Batcher::weight_product(const Tensor& x, const Tensor& weight, WeightLayout layout,
                               const Tensor& bias) {
  const Examples examples(x, weight, bias);
  if (examples.vary_in(x) && batch_in(x)->first_unit && !examples.vary_in(weight) &&
      !bias.defined()) {
    const Tensor rows = layout == WeightLayout::out_by_in ? p::transposed(weight, 0, 1) : weight;
    return examples.wrap(p::cast(
        p::sliced(rows, {0, batch_in(x)->first_unit.value(), examples.level.size}), x.dtype()));
  }
  const bool has_plain_bias = !bias.defined() || (bias.rank() == 1 && !examples.vary_in(bias));
  if (!examples.vary_in(weight) && has_plain_bias)
    return examples.wrap(p::weight_product(examples.of(x), weight, layout, bias));
  if (bias.defined()) return p::added(p::weight_product(x, weight, layout, {}), bias);
  const Tensor matrix =
      converted(layout == WeightLayout::out_by_in ? transposed(weight, 0, 1) : weight, x.dtype());
  return reshaped(batched_product(p::as_rows(x), matrix, {}),
                  resized(x.shape(), -1, matrix.size(1)));
}

void Batcher::add_transposed_product(Tensor& total, const Tensor& left, const Tensor& right) {
  const Tensor a = p::transposed(p::as_rows(left), 0, 1), b = p::as_rows(right);
  const Tensor product = p::batched_product(a, b, {});
  total = total.defined() ? p::added(total, product) : product;
}

std::array<Tensor, 2> Batcher::fourier_rows(const Tensor& real, const Tensor& imag) {
  return over_leading_axes(p::fourier_rows, real, imag);
}

std::array<Tensor, 2> Batcher::real_fourier_rows(const Tensor& x) {
  return over_leading_axes(p::real_fourier_rows, x);
}

Tensor Batcher::waves_of_rows(const Tensor& real, const Tensor& imag) {
  return over_leading_axes(p::waves_of_rows, real, imag);
}

Tensor Batcher::lu_solve(std::string_view op, const Tensor& a, const Tensor& b) {
  const Examples examples(a, b);
  if (examples.vary_in(a)) return over_leading_axes(p::lu_solve, op, a, b);
  return as_further_columns(examples, b,
                            [&](const Tensor& all) { return p::lu_solve(op, a, all); });
}

Tensor Batcher::triangular_solve(const Tensor& a, const Tensor& b, bool upper, bool unit_diagonal) {
  const Examples examples(a, b);
  if (examples.vary_in(a))
    return over_leading_axes(p::triangular_solve, a, b, upper, unit_diagonal);
  return as_further_columns(examples, b, [&](const Tensor& all) {
    return p::triangular_solve(a, all, upper, unit_diagonal);
  });
}

std::array<Tensor, 2> Batcher::log_determinant(const Tensor& a) {
  return over_leading_axes(p::log_determinant, a);
}

Tensor Batcher::cholesky_factor(const Tensor& a) {
  return over_leading_axes(p::cholesky_factor, a);
}

std::array<Tensor, 2> Batcher::qr_factors(const Tensor& a) {
  return over_leading_axes(p::qr_factors, a);
}

std::array<Tensor, 2> Batcher::lu_factors(const Tensor& a) {
  return over_leading_axes(p::lu_factors, a);
}

std::array<Tensor, 4> Batcher::general_eigen(const Tensor& a, bool vectors) {
  return over_leading_axes(p::general_eigen, a, vectors);
}

std::array<Tensor, 2> Batcher::symmetric_eigen(const Tensor& a, bool vectors) {
  if (vectors) return over_leading_axes(p::symmetric_eigen, a, true);
  const Examples examples(a);
  return {examples.wrap(p::symmetric_eigen(examples.of(a), false)[0])};
}

std::array<Tensor, 3> Batcher::singular_factors(const Tensor& a, bool vectors) {
  if (vectors) return over_leading_axes(p::singular_factors, a, true);
  const Examples examples(a);
  return {Tensor(), examples.wrap(p::singular_factors(examples.of(a), false)[1])};
}

Attended Batcher::attend(const Attention& a) {
  const Examples examples(a.query, a.key, a.value, a.mask);
  const auto [output, statistics] = p::attend(for_all(examples, a));
  return {examples.wrap(output), examples.wrap(statistics)};
}

AttentionGradients Batcher::attend_backward(const Attention& a, const Attended& attended,
                                            const Tensor& dy, bool wants_mask) {
  const Examples examples(a.query, a.key, a.value, a.mask, attended.output, dy);
  const AttentionGradients d = p::attend_backward(
      for_all(examples, a), {examples.of(attended.output), examples.of(attended.statistics)},
      examples.of(dy), wants_mask);
  return {examples.wrap(d.query), examples.wrap(d.key), examples.wrap(d.value),
          examples.wrap(d.mask)};
}

}  // namespace spool::detail::batcher
