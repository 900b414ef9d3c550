#include <algorithm>
#include <cmath>
#include <limits>

#include <spool/autograd/crosschecking/rounding.hpp>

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

}  // namespace

double Rounding::unit() const { return precision_of(dtype).unit; }

std::optional<Departure> departure_of(const Results& results, const Rounding& rounding,
                                      const Leeway& leeway) {
  const auto elements_of = [&](const Tensor& x) {
    Elements elements = x.to_vector<double>();
    for (double& element : elements) element = leeway.has_free_signs ? std::abs(element) : element;
    return elements;
  };
  const Elements real = elements_of(results.real), exact = elements_of(results.exact);
  std::vector<Elements> probes;
  for (const Tensor& probe : results.probes) {
    if (probe.defined() && probe.shape() == results.exact.shape())
      probes.push_back(elements_of(probe));
  }
  const Elements spread = spread_of(exact, probes);
  const double unit = rounding.unit();
  const Precision stored = precision_of(results.real.dtype());

  // Where terms cancel, a stable algorithm may move the error from one element to another.
  double cancelled = 0;
  for (std::size_t i = 0; i < exact.size(); ++i)
    cancelled =
        std::max(cancelled, finite_size(std::fdim(spread[i], 4 * unit * std::abs(exact[i]))));
  const double from_constants = std::min(16 * leeway.disagreement, std::pow(unit, 0.25));
  const double everywhere = rounding.allowed_roundings * cancelled +
                            from_constants * largest_of(exact) +
                            4 * unit * std::min(leeway.operand, 1.0) + stored.smallest_normal;

  std::optional<Departure> worst;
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

double largest_magnitude(const Tensor& x) {
  return x.defined() && is_floating(x.dtype()) ? largest_of(x.to_vector<double>()) : 0;
}

double disagreement_of(const Tensor& a, const Tensor& b) {
  const double largest = largest_magnitude(a);
  if (largest == 0 || !b.defined() || a.shape() != b.shape()) return 0;
  Elements differences = a.to_vector<double>();
  std::ranges::transform(differences, b.to_vector<double>(), differences.begin(), std::minus{});
  return largest_of(differences) / largest;
}

}  // namespace spool::detail::crosschecking
