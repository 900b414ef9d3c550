// As ops.cpp, for sparse matrices, solvers, scans, grids and functions of weights.

#include "case.hpp"

namespace conformance {
namespace {

Sparse sparse_in(const Arguments& a) {
  return Sparse::from_coordinates(a["rows"], a["columns"], a["values"], a.sizes("shape"));
}

nn::Linear layer_with(const Tensor& weight) {
  const nn::Linear layer(weight.size(1), weight.size(0), {.bias = false});
  return nn::with_parameters(layer, {weight});
}

Tensor van_der_pol(const Tensor& t, const Tensor& y) {
  return stack({y[1], (1 - square(y[0])) * y[1] - y[0] + sin(t)});
}

Tensors outputs_of(const Tensor& x) { return {x}; }
Tensors outputs_of(const Tensors& all) { return all; }
Tensors outputs_of(const Complex& z) { return {z.real, z.imag}; }
Tensors outputs_of(const linalg::LU& f) { return {f.lu, f.pivots}; }
Tensors outputs_of(const Unique& u) { return {u.values, u.inverse, u.counts}; }
Tensors outputs_of(const linalg::ComplexEigensystem& e) {
  return {e.eigenvalues.real, e.eigenvalues.imag, e.eigenvectors.real, e.eigenvectors.imag};
}

#define EQUATION(name, ...) {#name, [](const Arguments& a) { return outputs_of(__VA_ARGS__); }}

// clang-format off
const std::map<std::string, Tensors (*)(const Arguments&)> equation_ops{
    EQUATION(to_dense, to_dense(sparse_in(a))), EQUATION(sparse_transpose, to_dense(transpose(sparse_in(a)))),
    EQUATION(sparse_matmul, matmul(sparse_in(a), a["other"])), EQUATION(sparse_softmax, softmax(sparse_in(a)).values()),
    EQUATION(sampled_matmul, sampled_matmul(sparse_in(a), a["x"], a["y"]).values()),
    EQUATION(sparse_solve, linalg::solve(sparse_in(a), a["other"])),

    EQUATION(nonzero, nonzero(a["input"])), EQUATION(unique, unique(a["input"])), EQUATION(unique_all, unique_all(a["input"])),
    EQUATION(bincount, bincount(a["input"], a["weights"], a.integer("minlength", 0))),
    EQUATION(floor_divide, floor_divide(a["input"], a["other"])), EQUATION(trace, trace(a["input"])),
    EQUATION(meshgrid, meshgrid(a.list("tensors"), static_cast<GridIndexing>(a.choice("indexing", {"ij", "xy"})))),
    EQUATION(affine_grid, affine_grid(a["theta"], a.sizes("size"), {a.flag("align_corners")})),
    EQUATION(eig, linalg::eig(a["input"])), EQUATION(eigvals, linalg::eigvals(a["input"])),
    EQUATION(lu_factor, linalg::lu_factor(a["input"])), EQUATION(lu_solve, linalg::lu_solve(a["input"], a["pivots"], a["other"])),
    EQUATION(product_scan, associative_scan(std::multiplies{}, a["input"], 1)),

    EQUATION(weight_norm, nn::weight_norm(layer_with(a["weight"]))(a["input"])),
    EQUATION(spectral_norm, nn::spectral_norm(layer_with(a["weight"]))(a["input"])),

    EQUATION(cg, solvers::cg([&](const Tensor& w) { return matmul(a["matrix"], w); }, a["drive"])),
    EQUATION(odeint, solvers::odeint(van_der_pol, a["start"], a["times"], {.rtol = 1e-12})),
    EQUATION(fixed_point, solvers::fixed_point([&](const Tensor& z) { return tanh(matmul(a["matrix"], z) + a["drive"]); }, zeros({3}))),
    EQUATION(find_root, solvers::find_root([&](const Tensor& z) { return matmul(a["matrix"], z) + pow(z, 3) - a["drive"]; }, zeros({3})))};
// clang-format on

}  // namespace

std::optional<Tensors> run_equation_op(const std::string& name, const Arguments& args) {
  return equation_ops.contains(name) ? std::optional(equation_ops.at(name)(args)) : std::nullopt;
}

}  // namespace conformance
