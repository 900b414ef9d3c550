#include <cmath>
#include <numbers>

#include <spool/tensor/primitives/compositions/composing.hpp>

namespace spool::detail {

using namespace composing;

namespace {

/// `term` over only those of `values` that it reads, so that a row's own values are worked out
/// once.
Tensor evaluated(const Term& term, std::span<const Tensor> values) {
  std::vector<Tensor> read;
  const Term renumbered = with_inputs(term, [&](std::size_t position) {
    read.push_back(values[position]);
    return Term::input(read.size() - 1);
  });
  if (term.node().operation == Term::Operation::input) return read[0];
  return Backend::of(values[0].device()).map({&renumbered, 1}, read, values[0].dtype())[0];
}

/// Each row less its largest element, unless that is -inf.
Term lowered(RowFormula& rows, const Term& x) {
  const Term top = rows.largest(x);
  return x - where(top == -HUGE_VAL, 0, top);
}

/// `ignored` may be an integer that no float holds.
Tensor is_ignored(Backend& backend, const Tensor& labels, Size ignored) {
  return mapped_to(DType::boolean, std::equal_to{}, labels,
                   backend.filled({}, ignored, DType::i64));
}

Tensor as_column(Backend& backend, const Tensor& x) {
  Shape shape = x.shape();
  shape.push_back(1);
  return backend.reshaped(x, shape);
}

}  // namespace

RowResults Backend::map_rows(const RowFormula& formula) {
  std::vector<Tensor> values = formula.inputs;
  for (const auto& [reducer, term] : formula.steps) {
    const Tensor value = evaluated(term, values);
    values.push_back(reducer ? reduced(*reducer, value, -1) : value);
  }
  RowResults results;
  if (formula.of_elements) results.of_elements = evaluated(*formula.of_elements, values);
  for (const Term& term : formula.of_rows) results.of_rows.push_back(evaluated(term, values));
  return results;
}

Tensor Backend::softmax_rows(const Tensor& x) {
  RowFormula rows({x});
  const Term weight = exp(lowered(rows, Term::input(0))), total = rows.sum(weight);
  rows.of_elements = where(total == 0, 0, weight / total);
  return map_rows(rows).of_elements;
}

Tensor Backend::log_softmax_rows(const Tensor& x) {
  RowFormula rows({x});
  const Term low = lowered(rows, Term::input(0)), total = rows.sum(exp(low));
  rows.of_elements = low - rows.once(where(total == 0, 0, log(total)));
  return map_rows(rows).of_elements;
}

Tensor Backend::softmax_rows_backward(const Tensor& dy, const Tensor& y) {
  RowFormula rows({dy, y});
  const Term d = Term::input(0), p = Term::input(1);
  rows.of_elements = p * (d - rows.sum(d * p));
  return map_rows(rows).of_elements;
}

Tensor Backend::label_losses(const Tensor& log_probabilities, const Tensor& labels, Size ignored) {
  if (log_probabilities.numel() == 0 && labels.numel() == 0)
    return filled(labels.shape(), 0.0, log_probabilities.dtype());
  const Tensor skips = is_ignored(*this, labels, ignored);
  const Tensor safe = mapped(
      [](const Term& label, const Term& skip) { return where(skip, 0, label); }, labels, skips);
  check_range("cross_entropy", "label", safe, log_probabilities.size(-1));
  const Tensor picked = gather_elements(log_probabilities, labels.rank(), as_column(*this, safe));
  return mapped([](const Term& value, const Term& skip) { return where(skip, 0, -value); },
                reshaped(picked, labels.shape()), skips);
}

Tensor Backend::cross_entropy_backward(const Tensor& dy, const Tensor& log_probabilities,
                                       const Tensor& labels, Size ignored) {
  const Tensor column = as_column(*this, labels);
  const auto slope = [](const Term& value, const Term& d, const Term& is_label, const Term& skip) {
    return where(skip, 0, d * (exp(value) - is_label));
  };
  return mapped(
      slope, log_probabilities, as_column(*this, dy),
      mapped_to(DType::boolean, std::equal_to{}, column, positions_along(log_probabilities, -1)),
      is_ignored(*this, column, ignored));
}

Normalized Backend::normalize_rows(const Tensor& x, double epsilon) {
  RowFormula rows({x});
  const Term value = Term::input(0), size = maximum(rows.largest(abs(value)), std::sqrt(epsilon));
  // A power of two near the row's size keeps its squares in range, and rounds nothing.
  const Term unit = rows.once(where((size > 0) & isfinite(size),
                                    pow(Term(2), floor(log(size) / std::numbers::ln2 - 0.5)), 1));
  // The second subtraction removes the rounding error of the first mean.
  const Term rough = value / unit - rows.mean(value / unit), centered = rough - rows.mean(rough);
  const Term variance = rows.mean(centered * centered);
  // The root is in range where epsilon may not be. Beside a large constant row it still vanishes.
  const Term damping = std::sqrt(epsilon) / unit;
  const double least = x.dtype() == DType::f64 ? 0x1p-1022 : 0x1p-126;
  const Term factor =
      rows.once(1 / sqrt(maximum(variance + damping * damping, epsilon > 0 ? least : 0)));
  rows.of_elements = centered * factor;
  rows.of_rows = {where(variance == 0, 1 / std::sqrt(epsilon), factor / unit)};
  const RowResults results = map_rows(rows);
  return {results.of_elements, results.of_rows[0]};
}

Tensor Backend::normalize_rows_backward(const Tensor& dy, const Tensor& y, const Tensor& scale) {
  RowFormula rows({dy, y, scale});
  const Term d = Term::input(0), value = Term::input(1), mean = rows.mean(d);
  rows.of_elements = Term::input(2) * (d - mean - value * rows.mean(d * value));
  return map_rows(rows).of_elements;
}

ChannelMeans Backend::channel_means(const Tensor& a, const Tensor& a_origin, const Tensor& b,
                                    const Tensor& b_origin) {
  const Size channels = a.size(1), count = a.numel() / channels;
  const auto deviations = [&](const Tensor& x, const Tensor& origin) {
    return mapped_to(widest_float(), std::minus{}, reshaped(transposed(x, 0, 1), {channels, count}),
                     reshaped(origin, {channels, 1}));
  };
  RowFormula rows({deviations(a, a_origin), deviations(b, b_origin)});
  rows.of_rows = {rows.mean(Term::input(0)), rows.mean(Term::input(0) * Term::input(1))};
  const RowResults means = map_rows(rows);
  return {flattened(means.of_rows[0]), flattened(means.of_rows[1])};
}

}  // namespace spool::detail
