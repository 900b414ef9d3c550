#include <algorithm>
#include <cmath>
#include <limits>

#include <spool/autograd/checks/crosscheck/rounding.hpp>

namespace spool::detail::crosschecking {
namespace {

using Elements = std::vector<double>;

struct Precision {
  double unit;
  double smallest_normal;
};

Precision precision_of(DType dtype) {
  switch (dtype) {
    case DType::f64: return {0x1p-53, 0x1p-1022};
    case DType::f32: return {0x1p-24, 0x1p-126};
    case DType::bf16: return {0x1p-8, 0x1p-126};
    case DType::f16: return {0x1p-11, 0x1p-14};
    case DType::i64:
    case DType::boolean: break;
  }
  return {0, 0};
}

/// Infinite if only one of them is NaN.
double distance(double a, double b) {
  if (a == b || (std::isnan(a) && std::isnan(b))) return 0;
  return std::isnan(a - b) ? HUGE_VAL : std::abs(a - b);
}

double finite_size(double x) { return std::isfinite(x) ? std::abs(x) : 0; }

double largest_of(const Elements& elements) {
  double largest = 0;
  for (const double element : elements) largest = std::max(largest, finite_size(element));
  return largest;
}

/// How far one rounding of the inputs moves each element.
Elements spread_of(const Elements& exact, const std::vector<Elements>& probes) {
  Elements spread(exact.size());
  for (const Elements& probe : probes) {
    for (std::size_t i = 0; i < exact.size(); ++i)
      spread[i] = std::max(spread[i], distance(probe[i], exact[i]) / Rounding::magnification);
  }
  return spread;
}

Elements elements_of(const Tensor& x) { return x.defined() ? x.to_vector<double>() : Elements(); }

/// A stable algorithm may move an error from one element to another, so each may be off by what is
/// allowed to most. A few that are very sensitive, as under a mask, excuse little in the others.
double shared_error(const Elements& exact, const Elements& spread, const Rounding& rounding,
                    const Tolerance& tolerance) {
  Elements moving;
  double cancelled = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    if (finite_size(spread[i]) > 0) moving.push_back(spread[i]);
    if (spread[i] > 4 * rounding.unit() * std::abs(exact[i]))
      cancelled = std::max(cancelled, spread[i]);
  }
  // The vectors of a repeated value are arbitrary altogether.
  if (moving.empty() || tolerance.has_free_signs) return rounding.allowed_roundings * cancelled;
  const auto quartile = moving.begin() + (std::ssize(moving) - 1) / 4;
  std::ranges::nth_element(moving, quartile);
  return rounding.allowed_roundings * std::min(*quartile, cancelled) +
         8 * std::min(cancelled, rounding.unit() * largest_of(exact));
}

}  // namespace

double Rounding::unit() const { return precision_of(dtype).unit; }

std::optional<Deviation> deviation_of(const Results& results, const Rounding& rounding,
                                      const Tolerance& tolerance) {
  const auto compared = [&](const Tensor& x) {
    Elements elements = x.to_vector<double>();
    for (double& element : elements)
      element = tolerance.has_free_signs ? std::abs(element) : element;
    return elements;
  };
  const Elements real = compared(results.real), exact = compared(results.exact);
  std::vector<Elements> probes;
  for (const Tensor& probe : results.probes) {
    if (probe.defined() && probe.shape() == results.exact.shape())
      probes.push_back(compared(probe));
  }
  const Elements spread = spread_of(exact, probes);
  const double unit = rounding.unit();
  const Precision stored = precision_of(results.real.dtype());

  // An op may magnify the disagreement of its constants, as a sum or a product of them does.
  const double from_constants = rounding.explains(tolerance.disagreement)
                                    ? 16 * tolerance.disagreement * largest_of(exact)
                                    : 0;
  const double everywhere = shared_error(exact, spread, rounding, tolerance) + from_constants +
                            unit * tolerance.floor + stored.smallest_normal;

  std::optional<Deviation> worst;
  Size count = 0;
  double worst_excess = 0;
  for (std::size_t i = 0; i < exact.size(); ++i) {
    const double size = finite_size(exact[i]), error = distance(real[i], exact[i]);
    const double allowed =
        rounding.allowed_roundings * (spread[i] + unit * size) + stored.unit * size + everywhere;
    if (error <= allowed) continue;
    ++count;
    if (worst && error / allowed <= worst_excess) continue;
    worst_excess = error / allowed;
    worst = {0, static_cast<Size>(i), real[i], exact[i], allowed};
  }
  if (worst) worst->count = count;
  return worst;
}

double floor_beside(TensorList operands) { return 4 * std::min(largest_magnitude(operands), 1.0); }

double floor_of_gradient(const Tensor& input, TensorList results, TensorList dys) {
  double flow = 0, size = 0;
  for (std::size_t k = 0; k < dys.size(); ++k) {
    const Elements dy = elements_of(dys[k]), y = elements_of(results[k]);
    for (std::size_t i = 0; i < dy.size(); ++i) flow += finite_size(dy[i] * y[i]);
  }
  for (const double element : elements_of(input)) size += finite_size(element);
  return floor_beside(dys) + 64 * std::fmin(flow / size, largest_magnitude(dys));
}

double largest_magnitude(TensorList tensors) {
  double largest = 0;
  for (const Tensor& x : tensors) largest = std::max(largest, largest_of(elements_of(x)));
  return largest;
}

double disagreement_of(const Tensor& a, const Tensor& b) {
  if (!a.defined() || !b.defined() || a.shape() != b.shape()) return 0;
  Elements differences = elements_of(a);
  std::ranges::transform(differences, elements_of(b), differences.begin(), distance);
  const double worst = differences.empty() ? 0 : std::ranges::max(differences);
  return worst == 0 ? 0 : worst / largest_magnitude({a, b});
}

}  // namespace spool::detail::crosschecking
