#include <cmath>

#include <spool/tensor/primitives/compositions/composing.hpp>

namespace spool::detail {

using namespace composing;

namespace {

Tensor row_sums(const Tensor& x) { return reduced(Reducer::sum, x, -1); }

double width_of(const Tensor& x) { return x.rank() == 0 ? 1 : static_cast<double>(x.size(-1)); }

Tensor row_means(const Tensor& x) {
  return mapped([&](const Term& total) { return total / width_of(x); }, row_sums(x));
}

/// Each row less its largest element, unless that is -inf.
Tensor lowered(const Tensor& x) {
  return mapped(
      [](const Term& value, const Term& top) { return value - where(top == -HUGE_VAL, 0, top); }, x,
      reduced(Reducer::maximum, x, -1));
}

Tensor exponentials(const Tensor& x) {
  return mapped([](const Term& value) { return exp(value); }, x);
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

Tensor Backend::softmax_rows(const Tensor& x) {
  const Tensor weights = exponentials(lowered(x));
  return mapped(
      [](const Term& weight, const Term& total) { return where(total == 0, 0, weight / total); },
      weights, row_sums(weights));
}

Tensor Backend::log_softmax_rows(const Tensor& x) {
  const Tensor low = lowered(x);
  return mapped(
      [](const Term& value, const Term& total) { return value - where(total == 0, 0, log(total)); },
      low, row_sums(exponentials(low)));
}

Tensor Backend::softmax_rows_backward(const Tensor& dy, const Tensor& y) {
  return mapped(
      [](const Term& d, const Term& p, const Term& expected) { return p * (d - expected); }, dy, y,
      row_sums(mapped(std::multiplies{}, dy, y)));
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
  // A power of two near the row's size keeps its squares in range, and rounds nothing.
  const auto unit_of = [=](const Term& top) {
    const Term size = maximum(top, std::sqrt(epsilon));
    return where((size > 0) & isfinite(size), pow(Term(2), floor(log(size) / log(Term(2)) - 0.5)),
                 1);
  };
  const Tensor sizes = mapped([](const Term& value) { return abs(value); }, x);
  const Tensor unit = mapped(unit_of, reduced(Reducer::maximum, sizes, -1));
  const Tensor scaled = mapped(std::divides{}, x, unit);
  // The second subtraction removes the rounding error of the first mean.
  const Tensor rough = mapped(std::minus{}, scaled, row_means(scaled));
  const Tensor centered = mapped(std::minus{}, rough, row_means(rough));
  const Tensor variance = row_means(mapped(std::multiplies{}, centered, centered));
  const auto scale = [=](const Term& squares, const Term& by) {
    return where(squares == 0, 1 / std::sqrt(epsilon), 1 / sqrt(squares + epsilon / by / by) / by);
  };
  const Tensor scales = mapped(scale, variance, unit);
  return {mapped([](const Term& value, const Term& factor,
                    const Term& by) { return value * factor * by; },
                 centered, scales, unit),
          scales};
}

Tensor Backend::normalize_rows_backward(const Tensor& dy, const Tensor& y, const Tensor& scale) {
  const auto slope = [](const Term& d, const Term& value, const Term& factor, const Term& mean,
                        const Term& along) { return factor * (d - mean - value * along); };
  return mapped(slope, dy, y, scale, row_means(dy), row_means(mapped(std::multiplies{}, dy, y)));
}

ChannelMeans Backend::channel_means(const Tensor& a, const Tensor& a_origin, const Tensor& b,
                                    const Tensor& b_origin) {
  const Size channels = a.size(1);
  const auto deviations = [&](const Tensor& x, const Tensor& origin) {
    const Tensor rows = reshaped(transposed(x, 0, 1), {channels, x.numel() / channels});
    return mapped_to(DType::f64, std::minus{}, rows, reshaped(origin, {channels, 1}));
  };
  const Tensor first = deviations(a, a_origin);
  return {flattened(row_means(first)),
          flattened(row_means(mapped(std::multiplies{}, first, deviations(b, b_origin))))};
}

}  // namespace spool::detail
