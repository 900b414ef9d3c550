// Reductions, row kernels and draws.

#include <spool/tensor/backends/batcher/examples.hpp>

namespace spool::detail::batcher {
namespace {

/// Along its only line a scalar is a vector of one, and must not be taken for the line of examples.
Tensor along_line(const auto& primitive, const Tensor& x, const auto&... arguments) {
  if (x.rank() > 0) return over_leading_axes(primitive, x, arguments...);
  const auto as_vector = []<class T>(const T& argument) {
    if constexpr (std::same_as<T, Tensor>) {
      return p::reshaped(argument, {1});
    } else {
      return argument;
    }
  };
  return p::reshaped(over_leading_axes(primitive, as_vector(x), as_vector(arguments)...), {});
}

/// `draw(weights, generator)` gives `shape` for one example.
Tensor drawn_by(const Tensor& weights, const Tensor& like, const Shape& shape, Generator& generator,
                const auto& draw) {
  const Examples examples(weights);
  const Tensor all = examples.of(weights);
  if (!examples.level.shares_draws) return examples.wrap(draw(all, generator));
  return examples.one_by_one(like, shape, [&, start = generator](Size example) {
    return draw(p::selected(all, 0, example), generator = start);
  });
}

}  // namespace

Tensor Batcher::reduce(Reducer reducer, const Tensor& x, AxisSet axes, const Shape& shape) {
  return over_leading_axes(p::reduce, reducer, x, axes << 1, Examples(x).of(shape));
}

Tensor Batcher::running_sums(const Tensor& x, Size axis) {
  return along_line(p::running_sums, x, shifted(axis));
}

Tensor Batcher::sorted_positions(const Tensor& x, Size axis, Order order, Ranks ranks) {
  return along_line(p::sorted_positions, x, shifted(axis), order, ranks);
}

Tensor Batcher::first_position(const Tensor& x, Size axis, Order order) {
  return along_line(p::first_position, x, shifted(axis), order);
}

Tensor Batcher::running_leaders(const Tensor& x, Size axis) {
  return along_line(p::running_leaders, x, shifted(axis));
}

Tensor Batcher::softmax_rows(const Tensor& x) { return along_line(p::softmax_rows, x); }

Tensor Batcher::log_softmax_rows(const Tensor& x) { return along_line(p::log_softmax_rows, x); }

Tensor Batcher::softmax_rows_backward(const Tensor& dy, const Tensor& y) {
  return along_line(p::softmax_rows_backward, dy, y);
}

Tensor Batcher::label_losses(const Tensor& log_probabilities, const Tensor& labels, Size ignored) {
  return over_leading_axes(p::label_losses, log_probabilities, labels, ignored);
}

Tensor Batcher::cross_entropy_backward(const Tensor& dy, const Tensor& log_probabilities,
                                       const Tensor& labels, Size ignored) {
  return over_leading_axes(p::cross_entropy_backward, dy, log_probabilities, labels, ignored);
}

Normalized Batcher::normalize_rows(const Tensor& x, double epsilon) {
  if (x.rank() == 0) {
    const auto [value, scale] = normalize_rows(reshaped(x, {1}), epsilon);
    return {reshaped(value, {}), reshaped(scale, {})};
  }
  const Examples examples(x);
  const auto [value, scale] = p::normalize_rows(examples.of(x), epsilon);
  return {examples.wrap(value), examples.wrap(scale)};
}

Tensor Batcher::normalize_rows_backward(const Tensor& dy, const Tensor& y, const Tensor& scale) {
  return along_line(p::normalize_rows_backward, dy, y, scale);
}

Tensor Batcher::draw_bernoulli(const Tensor& probabilities, Generator& generator) {
  return drawn_by(probabilities, probabilities, probabilities.shape(), generator,
                  p::draw_bernoulli);
}

Tensor Batcher::draw_classes(const Tensor& weights, Size count, bool replacement,
                             Generator& generator) {
  return drawn_by(weights, p::counted(weights.device(), 0), resized(weights.shape(), -1, count),
                  generator, [&](const Tensor& given, Generator& own) {
                    return p::draw_classes(given, count, replacement, own);
                  });
}

}  // namespace spool::detail::batcher
