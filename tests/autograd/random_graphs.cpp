// Runs random graphs in every way that spool can differentiate them, against central differences.

#include "op_table.hpp"

namespace {

/// Each step applies an op of the table to earlier values.
class Graph {
 public:
  explicit Graph(int steps) {
    while (std::ssize(steps_) < steps) {
      const Size known = 2 + std::ssize(steps_);
      const OpCheck& op = op_checks[below(std::ssize(op_checks))];
      // The signs of singular vectors and eigenvectors jump.
      if (op.call.starts_with("svd(") || op.call.starts_with("eigh(")) continue;
      steps_.push_back({&op, {known - 1, below(known), below(known)}, randn({3, 3})});
      description += op.call + "; ";
    }
  }

  /// Runs the steps [first, last) on `values`.
  Tensors advanced(Tensors values, std::size_t first, std::size_t last) const {
    for (const Step& step : std::span(steps_).subspan(first, last - first)) {
      const auto [x, y, p] = step.inputs;
      const Tensor result =
          flatten(step.op->run(values[x], values[y] + weight, 0.5 + 0.4 * sin(values[p]))[0]);
      // The offset keeps later ops away from ties and from singular matrices.
      const Tensor nine = slice(tile(cat({result, ones({1})}), {9}), 0, 0, 9);
      values.push_back(step.offset + atan(reshape(nine, {3, 3})));
    }
    return values;
  }

  Tensor operator()(const Tensor& x) const { return loss(advanced({x, weight}, 0, size())); }
  static Tensor loss(const Tensors& values) {
    return sum(sin(values.back() + values[2] + values[0]));
  }
  std::size_t size() const { return steps_.size(); }

  Parameter weight{randn({3, 3})};
  std::string description;

 private:
  static Size below(Size limit) { return randint(limit, {}).to_vector<Size>()[0]; }

  struct Step {
    const OpCheck* op;
    std::array<Size, 3> inputs;
    Tensor offset;
  };

  std::vector<Step> steps_;
};

/// `f` with the same dropout masks each time.
TensorFunction seeded(const TensorFunction& f) {
  return [f](const Tensor& x) { return manual_seed(1), f(x); };
}

Tensor difference(const TensorFunction& f, const Tensor& x, const Tensor& direction) {
  constexpr double step = 1e-6;
  return detach(f(x + step * direction) - f(x - step * direction)) / (2 * step);
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(random_graphs, Fixture)

BOOST_AUTO_TEST_CASE(every_way_to_differentiate_agrees_with_central_differences) {
  const DefaultDType precise(DType::f64);
  for (int seed = 0; seed < 200; ++seed) {
    manual_seed(seed);
    const Graph graph(5);
    BOOST_TEST_INFO_SCOPE("seed " << seed << ": " << graph.description);
    const Tensor at = randn({3, 3}), along = randn({3, 3}), weight = detach(graph.weight);
    const TensorFunction plain = seeded(graph);
    const TensorFunction checkpointed = seeded([&](const Tensor& x) {
      const auto part = [&](const Tensors& values, std::size_t first, std::size_t last) {
        return graph.advanced(values, first, last);
      };
      const auto nested = [part](const Tensors& values) {
        return part(checkpoint(part, values, 2, 4), 4, 5);
      };
      return Graph::loss(checkpoint(nested, checkpoint(part, Tensors{x, graph.weight}, 0, 2)));
    });

    const auto of_weight = [&](const Tensor& w) { return graph.weight.assign(w), plain(at); };
    const Tensor by_weight = difference(of_weight, weight, along);
    graph.weight.assign(weight);
    const Tensor by_input = difference(plain, at, along);
    const Tensor curvature =
        difference([&](const Tensor& x) { return slope(plain, x); }, at, along);

    for (const TensorFunction& f : {plain, checkpointed}) {
      for (const bool create_graph : {false, true}) {
        const Tensor x = track(at);
        const Gradients found = backward(f(x), {.create_graph = create_graph});
        BOOST_TEST(close(sum(found.get_or_zeros(x) * along), by_input));
        BOOST_TEST(close(sum(found.get_or_zeros(graph.weight) * along), by_weight));
      }
      const Cotangents pulled = vjp(f, at).pullback(ones({}));
      BOOST_TEST(close(sum(pulled.inputs[0] * along), by_input));
      BOOST_TEST(close(sum(pulled.parameters.get_or_zeros(graph.weight) * along), by_weight));
      BOOST_TEST(close(jvp(f, at, along).tangent, by_input));
      BOOST_TEST(close(hvp(f, at, along), curvature, 1e-4));
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
