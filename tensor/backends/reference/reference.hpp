#pragma once

#include <spool/tensor/primitives/backend.hpp>

namespace spool::detail::reference {

/// The core primitives in plain xtensor, as an oracle for every other backend. It works in double
/// or long double, and rounds each result once. Every tensor is a packed copy.
class Reference final : public Backend {
 public:
  Reference() : Backend("reference") {}

  std::vector<Tensor> map(std::span<const Term> terms, TensorList inputs, DType dtype) override;
  void map_into(std::span<Tensor* const> targets, std::span<const Term> terms,
                TensorList inputs) override;

  Tensor filled(const Shape& shape, Scalar value, DType dtype) override;
  Tensor drawn(const Draw& draw) override;
  Tensor cast(const Tensor& x, DType dtype) override;

  Tensor reshaped(const Tensor& x, const Shape& shape) override;
  Tensor expanded(const Tensor& x, const Shape& shape) override;
  Tensor permuted(const Tensor& x, const Axes& order) override;
  Tensor sliced(const Tensor& x, const Range& range) override;
  Tensor joined(std::span<const Tensor> parts, Size axis, const Shape& shape) override;

  void write_region(Tensor& target, const Region& region, const Tensor& source) override;
  void check_range(std::string_view op, std::string_view what, const Tensor& indices,
                   Size size) override;
  Tensor take(const Tensor& x, Size axis, const Tensor& indices) override;
  void add_at(Tensor& target, Size axis, const Tensor& indices, const Tensor& source) override;
  void put_rows(Tensor& target, const Tensor& indices, const Tensor& source) override;
  void raise_rows(Tensor& target, const Tensor& indices, const Tensor& source) override;
  Tensor repeated_positions(const Tensor& counts) override;

  Tensor reduce(Reducer reducer, const Tensor& x, AxisSet axes, const Shape& shape) override;
  Tensor running_sums(const Tensor& x, Size axis) override;
  Tensor sorted_positions(const Tensor& x, Size axis, Order order, Ranks ranks) override;

  Tensor batched_product(const Tensor& a, const Tensor& b, const Shape& batch) override;
  std::array<Tensor, 2> fourier_rows(const Tensor& real, const Tensor& imag) override;
  Tensor lu_solve(std::string_view op, const Tensor& a, const Tensor& b) override;
  Tensor triangular_solve(const Tensor& a, const Tensor& b, bool upper,
                          bool unit_diagonal) override;
  std::array<Tensor, 2> log_determinant(const Tensor& a) override;
  Tensor cholesky_factor(const Tensor& a) override;
  std::array<Tensor, 2> qr_factors(const Tensor& a) override;
  std::array<Tensor, 2> symmetric_eigen(const Tensor& a, bool vectors) override;
  std::array<Tensor, 3> singular_factors(const Tensor& a, bool vectors) override;

 private:
  Tensor copy_in(const Tensor& x) override;
  Tensor copy_out(const Tensor& x) override;
};

}  // namespace spool::detail::reference
