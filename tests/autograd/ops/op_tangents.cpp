// Each op in forward mode, against its own reverse mode.

#include "op_table.hpp"

namespace {

/// One of the table's ops, as a function from one vector to another.
struct OnVectors {
  Tensor operator()(const Tensor& all) const {
    manual_seed(1);
    const auto [x, y, p] = chunk<3>(reshape(all, {9, 3}));
    Tensors parts;
    for (const Tensor& result : check.run(x, y, p)) {
      if (is_floating(result.dtype())) parts.push_back(flatten(result));
    }
    return cat(parts);
  }

  const OpCheck& check;
};

/// The Jacobian, from one backward sweep for each row.
Tensor by_sweeps(const TensorFunction& f, const Tensor& x) {
  const Tensor y = f(x);
  Tensors rows;
  for (Size row = 0; row < y.numel(); ++row)
    rows.push_back(grad(y[row], x, {.create_graph = true, .allow_unused = true}));
  return stack(rows);
}

Tensor weighted_slopes(const Tensor& y, const Tensor& x, const Tensor& weights) {
  return grad(sum(y * weights), x, {.create_graph = true, .allow_unused = true});
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(op_tangents, Fixture)

BOOST_AUTO_TEST_CASE(each_op_has_the_same_derivatives_in_both_modes_to_the_second_order) {
  const DefaultDType in_double(DType::f64);
  const Tensor at = cat({randn({18}), 0.1 + 0.8 * rand({9})}), u = randn({27}), v = randn({27});
  for (const OpCheck& check : op_checks) {
    BOOST_TEST_CONTEXT(check.call) {
      const TensorFunction f = OnVectors{check};
      const auto along_v = [&](const Tensor& z) { return jvp(f, z, v).tangent; };
      const Tensor x = track(at), slopes = by_sweeps(f, x), w = randn({slopes.size(0)});
      BOOST_TEST(close(along_v(at), matmul(slopes, v), 1e-9));

      // The weighted sum of the results' Hessians.
      const Tensor second = by_sweeps([&](const Tensor&) { return matmul(w, slopes); }, x);
      const Tensor times_v = matmul(second, v);
      const auto gradient = [&](const Tensor& z) { return weighted_slopes(f(z), z, w); };
      BOOST_TEST(close(sum(w * jvp(along_v, at, u).tangent), sum(u * times_v), 1e-8));
      BOOST_TEST(close(weighted_slopes(along_v(x), x, w), times_v, 1e-8));
      BOOST_TEST(close(jvp(gradient, at, v).tangent, times_v, 1e-8));
      BOOST_TEST(close(sum(w * laplacian(f, at)), sum(diagonal(second)), 1e-8));
    }
  }
}

BOOST_AUTO_TEST_CASE(each_op_takes_a_batch_of_tangents) {
  const DefaultDType in_double(DType::f64);
  const Tensor at = cat({randn({18}), 0.1 + 0.8 * rand({9})}), directions = randn({2, 27});
  for (const OpCheck& check : op_checks) {
    BOOST_TEST_CONTEXT(check.call) {
      const TensorFunction f = OnVectors{check};
      const Tensor expected = linear(directions, by_sweeps(f, track(at)));
      const auto along = [&](const Tensor& v) { return jvp(f, at, v).tangent; };
      BOOST_TEST(close(vmap(along, {.share_randomness = true})(directions), expected, 1e-9));
      const auto in_plane = [&](const Tensor& t) {
        return tile(f(at + matmul(t, directions)), {3});
      };
      BOOST_TEST(close(jacobian(in_plane, zeros({2})), tile(transpose(expected), {3, 1}), 1e-9));
    }
  }
}

BOOST_AUTO_TEST_SUITE_END()
