// Sparse matrices, solvers and scans.

#include <fstream>

#include "cases.hpp"

namespace {

/// From `[2, entries]` of places, with values of 1.
Sparse graph_of(const Tensor& places, Size nodes, DType dtype = DType::f32) {
  return Sparse::from_coordinates(places[0], places[1], ones({places.size(1)}, dtype),
                                  {nodes, nodes});
}

/// The five-point Laplacian of a square grid, with a `drift` to one side.
Sparse grid_equations(Size side, double drift) {
  const Tensor grid = reshape(arange(side * side), {side, side});
  Tensors rows{flatten(grid)}, columns = rows, values{full({side * side}, 4.0, DType::f64)};
  for (const Size axis : {0, 1}) {
    const Tensor before = flatten(slice(grid, axis, 0, -1)), after = flatten(slice(grid, axis, 1));
    for (const double sign : {1, -1}) {
      rows.push_back(sign > 0 ? before : after);
      columns.push_back(sign > 0 ? after : before);
      values.push_back(full(before.shape(), -1 + sign * drift, DType::f64));
    }
  }
  return Sparse::from_coordinates(cat(rows), cat(columns), cat(values), {side * side, side * side});
}

/// Without the factors that it may have kept.
Sparse anew(const Sparse& a) { return a.with_values(a.values()); }

std::filesystem::path market_file(const Sparse& a) {
  std::filesystem::path path = scratch_file("matrix.mtx");
  std::ofstream file(path);
  file << "%%MatrixMarket matrix coordinate real general\n"
       << a.shape()[0] << ' ' << a.shape()[1] << ' ' << a.values().numel() << '\n';
  const auto rows = a.rows().to_vector<Size>(), columns = a.columns().to_vector<Size>();
  for (std::size_t k = 0; const double value : a.values().to_vector<double>())
    file << rows[k] + 1 << ' ' << columns[k] + 1 << ' ' << value << '\n', ++k;
  return path;
}

Tensor recurrence(const Tensor& gain, const Tensor& drive) {
  const auto chained = [](const Tensors& a, const Tensors& b) {
    return Tensors{b[0] * a[0], b[0] * a[1] + b[1]};
  };
  return associative_scan(chained, Tensors{gain, drive})[1];
}

}  // namespace

// clang-format off
void add_equations(Cases& cases) {
  cases.family = "sparse";
  const Forms features = ON(f32({100'000, 64}), below(100'000, {2, 1'000'000})) + ON(f32({20'011, 19}), below(20'011, {2, 300'007})) +
      ON(f32({20'011, 1}), below(20'011, {2, 300'007})) + ON(f32({301, 16}), below(301, {2, 1501}));
  const Forms edges = ON(f32({20'011, 37}), below(20'011, {2, 300'007})) + ON(f32({301, 3}), below(301, {2, 1501}));
  CASE_WITH(a = graph_of(inputs[1], inputs[0].size(0)), features, "a = graph_of(y, len(x)).to_sparse_csr(); a @ x", matmul(a, x));
  CASE_WITH(a = graph_of(inputs[1], inputs[0].size(0)), edges, "a = graph_of(y, len(x)).to_sparse_csr(); torch.sparse.sampled_addmm(a, x, x.T, beta=0).values()", sampled_matmul(a, x, transpose(x)).values());
  CASE_WITH(a = graph_of(inputs[1], inputs[0].size(0)), edges, "a = graph_of(y, len(x)); torch.sparse.softmax(a, 1)", softmax(a).values());
  CASE_WITH(a = graph_of(inputs[0], 503), ON(below(503, {2, 5003})), "a = graph_of(x, 503); a.to_dense()", to_dense(a));
  CASE(ON(below(20'011, {2, 300'007})), "graph_of(x, 20011).to_sparse_csr()", graph_of(x, 20'011).values());
  CASE_WITH(a = grid_equations(256, 0), ON(f64({256 * 256})), "a = grid_equations(256, 0); SparseSolve.apply(a, x)", linalg::solve(anew(a), x));
  CASE_WITH(a = grid_equations(151, 0.3), ON(f64({151 * 151})), "a = grid_equations(151, 0.3); SparseSolve.apply(a, x)", linalg::solve(anew(a), x));
  CASE_WITH(file = market_file(grid_equations(151, 0.3)), Forms(1), "scipy.io.mmwrite(path + '.mtx', grid_equations(151, 0.3)); scipy.io.mmread(path + '.mtx').tocsr()", Sparse::load(file).values());

  cases.family = "solvers";
  const Forms states = ON(constant(f64({3}))) + ON(constant(f64({1003})));
  CASE(states, "x = x.numpy(); scipy.integrate.solve_ivp(lambda t, y: np.roll(y, 1) - y**3, (0, 10), x, rtol=1e-8, atol=1e-10)", solvers::odeint([](auto, auto s) { return roll(s, 1, 0) - pow(s, 3); }, x, tensor({0.0, 10.0})));
  CASE(states, "x = x.numpy(); scipy.optimize.fixed_point(lambda s: np.tanh(np.roll(s, 1) / 2 + x), x, xtol=1e-15, method='iteration')", solvers::fixed_point([&](auto s) { return tanh(roll(s, 1, 0) / 2 + x); }, x));
  CASE(states, "x = x.numpy(); scipy.optimize.root(lambda s: 2 * s + np.roll(s, 1)**3 - x, x, method='hybr' if len(x) < 99 else 'krylov', tol=1e-13)", solvers::find_root([&](auto s) { return 2 * s + pow(roll(s, 1, 0), 3) - x; }, x));
  CASE_WITH(a = grid_equations(61, 0), ON(constant(f64({61 * 61}))), "a = grid_equations(61, 0).tocsr(); scipy.sparse.linalg.cg(a, x.numpy(), rtol=1e-10)", solvers::cg([&](auto s) { return matmul(a, s); }, x, {.tolerance = 1e-10}));
  CASE(ON(f32({1003, 61}), f32({1003, 61})) + ON(f32({61, 5}), f32({61, 5})), "recurrence(x, y)", recurrence(x, y));
}
// clang-format on
