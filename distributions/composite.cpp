#include <cfloat>
#include <numbers>

#include <spool/distributions/composite.hpp>
#include <spool/distributions/detail/parameters.hpp>

namespace spool {
namespace detail {

Tensor sum_of_last_axes(const Tensor& x, Size count) {
  if (count < 0 || count > x.rank())
    fail("an event of a distribution cannot have {} of the axes of {}", count, x.shape());
  return count == 0 ? x : sum(flatten(x, -count), -1);
}

Tensor for_each_component(const Tensor& x, Size event_rank) {
  require_rank("MixtureSameFamily.log_prob", x, event_rank);
  return unsqueeze(x, -1 - event_rank);
}

namespace {

void require_components(const distributions::Categorical& mixture, const Shape& batch) {
  const Shape& chances = mixture.log_probabilities.shape();
  if (batch.empty() || batch[-1] != chances[-1] || !broadcast_shape(batch, chances)) {
    fail(
        "MixtureSameFamily: the chances are {}, but the components {}; for components that are "
        "vectors, use Independent",
        chances, batch);
  }
}

Shape first_axes(const Shape& shape, Size count) {
  return std::vector(shape.begin(), shape.begin() + count);
}

}  // namespace

Tensor mixed_log_prob(const distributions::Categorical& mixture, const Tensor& of_components) {
  require_components(mixture, of_components.shape());
  return logsumexp(mixture.log_probabilities + of_components, -1);
}

Tensor mixed_sample(const distributions::Categorical& mixture, const Shape& shape, Size event_rank,
                    FunctionRef<Tensor(const Shape&)> draw, Generator& generator) {
  const NoGrad no_grad;
  // An empty sample shows the shape of the parameters.
  const Shape own = spliced(draw({0}).shape(), 0, {}),
              batch = first_axes(own, own.size() - event_rank);
  require_components(mixture, batch);
  const Shape both = broadcast_shape(batch, mixture.log_probabilities.shape()).value_or(batch);
  const Tensor picks =
      distributions::Categorical{broadcast_to(mixture.log_probabilities, both)}.sample(shape,
                                                                                       generator);
  // Each of the mixtures that share components needs a draw of its own.
  Shape extra = shape;
  for (const Size size : first_axes(both, both.size() - batch.size())) extra.push_back(size);
  const Tensor all = draw(extra);
  if (first_axes(all.shape(), picks.rank()) != picks.shape())
    fail("MixtureSameFamily: to sample, broadcast the components' parameters from {} to {}", batch,
         both);
  Tensor places = picks;
  while (places.rank() < all.rank()) places = unsqueeze(places, -1);
  places = broadcast_to(places, resized(all.shape(), picks.rank(), 1));
  return squeeze(gather(all, picks.rank(), places), picks.rank());
}

Tensor mapped_log_prob(const distributions::Bijection& map, const Tensor& x, const Tensor& of_x,
                       Size event_rank) {
  const Size rank = std::max(event_rank, map.event_rank);
  require_rank("TransformedDistribution", x, rank);
  const Tensor change = map.log_det(x);
  const Shape wanted = first_axes(x.shape(), x.rank() - map.event_rank);
  if (!broadcasts_to(change.shape(), wanted))
    fail("TransformedDistribution: log_det gave {} for {}, not {}", change.shape(), x.shape(),
         wanted);
  return sum_of_last_axes(of_x, rank - event_rank) -
         sum_of_last_axes(broadcast_to(change, wanted), rank - map.event_rank);
}

Tensor log_prob_through(const distributions::Bijection& map, const Tensor& y, Size event_rank,
                        FunctionRef<Tensor(const Tensor&)> inside) {
  const Tensor x = map.inverse(y), is_outside = !(isfinite(x) | isnan(y));
  const Tensor density = inside(where(is_outside, 0, x));
  return where(sum_of_last_axes(is_outside, event_rank) != 0, -HUGE_VAL, density);
}

}  // namespace detail

namespace distributions {
namespace {

void require_functions(const TensorFunction& forward, const TensorFunction& inverse) {
  if (!forward || !inverse) detail::fail("Bijection: it needs a function and its inverse");
}

/// `inverse(y)` for a map onto the interval from `low` to 1.
Tensor from_interval(const Tensor& y, double low, Tensor (*inverse)(const Tensor&)) {
  const bool is_wide = y.dtype() == DType::f64;
  const double high = 1 - (is_wide ? DBL_EPSILON : FLT_EPSILON) / 2;
  const Tensor inside = clamp(y, low < 0 ? -high : is_wide ? DBL_MIN : FLT_MIN, high);
  return where((y < low) | (y > 1), std::nan(""), inverse(inside));
}

}  // namespace

Bijection Bijection::elementwise(TensorFunction forward, TensorFunction inverse,
                                 TensorFunction log_slope) {
  require_functions(forward, inverse);
  if (!log_slope)
    log_slope = [forward](const Tensor& x) {
      return log(abs(jvp(forward, x, ones_like(x)).tangent));
    };
  return {std::move(forward), std::move(inverse), std::move(log_slope), 0};
}

Bijection Bijection::of_vectors(TensorFunction forward, TensorFunction inverse,
                                TensorFunction log_det) {
  require_functions(forward, inverse);
  if (!log_det) {
    log_det = [forward](const Tensor& x) {
      std::vector<Tensor> columns;
      for (const Tensor& unit : unbind(detail::DeviceOf(x).eye(x.size(-1), x.dtype())))
        columns.push_back(jvp(forward, x, broadcast_to(unit, x.shape())).tangent);
      return linalg::slogdet(stack(columns, -1)).logabsdet;
    };
  }
  return {std::move(forward), std::move(inverse), std::move(log_det), 1};
}

Bijection Bijection::tanh() {
  return elementwise([](const Tensor& x) { return spool::tanh(x); },
                     [](const Tensor& y) { return from_interval(y, -1, atanh); },
                     [](const Tensor& x) { return 2 * (std::numbers::ln2 - logaddexp(x, -x)); });
}

Bijection Bijection::sigmoid() {
  const auto logit = [](const Tensor& y) { return log(y) - log1p(-y); };
  return elementwise([](const Tensor& x) { return spool::sigmoid(x); },
                     [=](const Tensor& y) { return from_interval(y, 0, logit); },
                     [](const Tensor& x) { return logsigmoid(x) + logsigmoid(-x); });
}

Bijection Bijection::affine(const Operand& shift, const Operand& scale) {
  const auto both = detail::both_parameters("Bijection::affine", shift, scale);
  detail::require_everywhere(both.second != 0, "Bijection::affine", "the scale must differ from 0");
  return elementwise([both](const Tensor& x) { return both.first + both.second * x; },
                     [both](const Tensor& y) { return (y - both.first) / both.second; },
                     [both](const Tensor&) { return log(abs(both.second)); });
}

}  // namespace distributions
}  // namespace spool
