#pragma once

#include "support.hpp"

struct OpCheck {
  std::string call;
  std::function<Tensors(const Tensor& x, const Tensor& y, const Tensor& p)> run;
};

inline Tensors listed(const Tensor& x) { return {x}; }
inline Tensors listed(const Tensors& all) { return all; }
inline Tensors listed(const linalg::SVD& f) { return {f.u, f.s, f.vh}; }
inline Tensors listed(const linalg::ComplexEigensystem& e) {
  return {e.eigenvalues.real, e.eigenvalues.imag, e.eigenvectors.real, e.eigenvectors.imag};
}
inline Tensors listed(const BatchNormResult& r) { return {r.output, r.mean, r.variance}; }
Tensors listed(const auto& pair) {
  const auto& [first, second] = pair;
  return {first, second};
}

#define OP(...)                                                                         \
  {#__VA_ARGS__, []([[maybe_unused]] const Tensor& x, [[maybe_unused]] const Tensor& y, \
                    [[maybe_unused]] const Tensor& p) { return listed(__VA_ARGS__); }}

/// Usually `x` and `y` are normal, and `p` is within (0.1, 0.9). All three are `[3, 3]`.
extern const std::vector<OpCheck> op_checks;
