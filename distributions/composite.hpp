#pragma once

#include <spool/autograd/derivatives.hpp>
#include <spool/autograd/ops/arithmetic.hpp>
#include <spool/distributions/continuous.hpp>
#include <spool/distributions/discrete.hpp>
#include <spool/tensor/detail/function_ref.hpp>

namespace spool::distributions {
struct Bijection;
}  // namespace spool::distributions

namespace spool::detail {

/// How many of a sample's last axes make one event, to which `log_prob` gives one number.
Size event_rank_of(const auto& distribution) {
  if constexpr (requires { distribution.event_rank(); }) {
    return distribution.event_rank();
  } else {
    return 0;
  }
}

Tensor sum_of_last_axes(const Tensor& x, Size count);

/// `x` with an axis for the components, before those of an event.
Tensor for_each_component(const Tensor& x, Size event_rank);
Tensor mixed_log_prob(const distributions::Categorical& mixture, const Tensor& of_components);
/// `draw(shape)` samples all the components.
Tensor mixed_sample(const distributions::Categorical& mixture, const Shape& shape, Size event_rank,
                    FunctionRef<Tensor(const Shape&)> draw, Generator& generator);

/// The density of `map.forward(x)`, from that of `x`.
Tensor mapped_log_prob(const distributions::Bijection& map, const Tensor& x, const Tensor& of_x,
                       Size event_rank);
/// `inside(x)` at the `x` that the map takes to `y`, and -inf if there is none.
Tensor log_prob_through(const distributions::Bijection& map, const Tensor& y, Size event_rank,
                        FunctionRef<Tensor(const Tensor&)> inside);

}  // namespace spool::detail

/// Distributions that are made of others.
namespace spool::distributions {

/// `base`, with the last axes of its parameters as one event: `Independent(Normal(mean, scale))` is
/// a Gaussian over vectors, with a diagonal covariance.
template <class Base>
struct Independent {
  explicit Independent(Base of_each, Size axes = 1) : base(std::move(of_each)), rank(axes) {}

  /// Draws values, which have no gradient.
  Tensor sample(const Shape& shape = {}, Generator& generator = default_generator()) const {
    return base.sample(shape, generator);
  }
  /// Draws values, through which gradients reach the parameters.
  Tensor rsample(const Shape& shape = {}, Generator& generator = default_generator()) const {
    return base.rsample(shape, generator);
  }
  /// The sum of the base's over those axes.
  Tensor log_prob(const Tensor& x) const {
    return detail::sum_of_last_axes(base.log_prob(x), rank);
  }
  /// In nats.
  Tensor entropy() const { return detail::sum_of_last_axes(base.entropy(), rank); }
  /// How many of a sample's last axes make one event.
  Size event_rank() const { return rank + detail::event_rank_of(base); }

  /// Of each element.
  Base base;
  /// How many axes are joined.
  Size rank;
};

/// Picks a component by `mixture`, and then draws from that. The components are the last axis of
/// the parameters, before those of an event.
template <class Components>
struct MixtureSameFamily {
  MixtureSameFamily(Categorical chances, Components each)
      : mixture(std::move(chances)), components(std::move(each)) {}

  /// Draws values, which have no gradient.
  Tensor sample(const Shape& shape = {}, Generator& generator = default_generator()) const {
    return detail::mixed_sample(
        mixture, shape, event_rank(),
        [&](const Shape& all) { return components.sample(all, generator); }, generator);
  }
  /// The logarithm of the density at `x`.
  Tensor log_prob(const Tensor& x) const {
    return detail::mixed_log_prob(mixture,
                                  components.log_prob(detail::for_each_component(x, event_rank())));
  }
  /// How many of a sample's last axes make one event.
  Size event_rank() const { return detail::event_rank_of(components); }

  /// The chance of each component.
  Categorical mixture;
  /// All of them, as one distribution.
  Components components;
};

/// An invertible function, and how it changes volumes.
struct Bijection {
  /// Of each element by itself. `log_slope(x)` is `log(abs(forward'(x)))`; if it is left out, it
  /// comes from `jvp`.
  static Bijection elementwise(TensorFunction forward, TensorFunction inverse,
                               TensorFunction log_slope = {});
  /// Of each vector along the last axis, as in a flow. `log_det(x)` lacks that axis; if it is left
  /// out, it comes from the Jacobian, at the cost of a `jvp` for each element of a vector.
  static Bijection of_vectors(TensorFunction forward, TensorFunction inverse,
                              TensorFunction log_det = {});
  /// Onto (-1, 1), for a squashed policy. An end counts as the nearest number inside.
  static Bijection tanh();
  /// Onto (0, 1), likewise.
  static Bijection sigmoid();
  /// `shift + scale * x`.
  static Bijection affine(const Operand& shift, const Operand& scale);

  /// The function and its inverse, which gives NaN where there is none.
  TensorFunction forward, inverse;
  /// The logarithm of the size of the Jacobian's determinant, at `forward`'s argument.
  TensorFunction log_det;
  /// How many last axes it mixes.
  Size event_rank = 0;
};

/// What `rsample_with_log_prob` returns.
struct Draw {
  /// The sample.
  Tensor value;
  /// The logarithm of its density.
  Tensor log_prob;
};

/// Of `map.forward(x)`, for an `x` from `base`. For several maps in turn, nest it.
template <class Base>
struct TransformedDistribution {
  TransformedDistribution(Base before, Bijection bijection)
      : base(std::move(before)), map(std::move(bijection)) {}

  /// Draws values, which have no gradient.
  Tensor sample(const Shape& shape = {}, Generator& generator = default_generator()) const {
    const NoGrad no_grad;
    return map.forward(base.sample(shape, generator));
  }
  /// Draws values, through which gradients reach the parameters.
  Tensor rsample(const Shape& shape = {}, Generator& generator = default_generator()) const {
    return map.forward(base.rsample(shape, generator));
  }
  /// The same, with their densities. It needs no inverse, and so stays exact where the map
  /// saturates.
  Draw rsample_with_log_prob(const Shape& shape = {},
                             Generator& generator = default_generator()) const {
    Draw x;
    if constexpr (requires { base.rsample_with_log_prob(); }) {
      x = base.rsample_with_log_prob(shape, generator);
    } else {
      x.value = base.rsample(shape, generator);
      x.log_prob = base.log_prob(x.value);
    }
    const Tensor y = map.forward(x.value);
    return {y, detail::mapped_log_prob(map, x.value, x.log_prob, detail::event_rank_of(base))};
  }
  /// The logarithm of the density at `y`.
  Tensor log_prob(const Tensor& y) const {
    return detail::log_prob_through(map, y, event_rank(), [&](const Tensor& x) {
      return detail::mapped_log_prob(map, x, base.log_prob(x), detail::event_rank_of(base));
    });
  }
  /// How many of a sample's last axes make one event.
  Size event_rank() const { return std::max(map.event_rank, detail::event_rank_of(base)); }

  /// Before the map.
  Base base;
  /// From the base's samples to these.
  Bijection map;
};

}  // namespace spool::distributions
